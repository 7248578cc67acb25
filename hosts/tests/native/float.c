/* Sets and observes a floating-point mode: 1 for rounding upwards, plus 2 for flush-to-zero. */
#include <fenv.h>
#include <float.h>

void set_mode(int mode) {
    fenv_t environment;
    fesetenv(FE_DFL_ENV);
    fegetenv(&environment);
#ifdef __x86_64__
    if (mode & 2) environment.__mxcsr |= 1 << 15;
#else
    if (mode & 2) environment.__fpcr |= 1 << 24;
#endif
    fesetenv(&environment);
    fesetround(mode & 1 ? FE_UPWARD : FE_TONEAREST);
}

/* -1 if arithmetic and the C library disagree on the rounding. */
int observed_mode(void) {
    volatile double one = 1, tiny = DBL_MIN;
    int upwards = one + tiny > one, flushes = tiny / 4 == 0;
    return upwards == (fegetround() == FE_UPWARD) ? upwards + 2 * flushes : -1;
}
