/* Preloaded, it makes up the process's processors, as the variable MACHINE says.
 *
 * "large": they are numbered 1024 and 2047. "refusing": masks can be neither read nor set.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define SIZE CPU_ALLOC_SIZE(2048)

/* The processor that this thread is pinned to, or 0. */
static __thread int pinned;

static int fails(size_t size) {
    int refuses = strcmp(getenv("MACHINE"), "refusing") == 0;
    errno = refuses ? EPERM : EINVAL;
    return refuses || size < SIZE;
}

int sched_getaffinity(pid_t thread, size_t size, cpu_set_t *set) {
    if (fails(size)) return -1;
    CPU_ZERO_S(size, set);
    CPU_SET_S(thread == 0 && pinned ? pinned : 1024, size, set);
    CPU_SET_S(thread == 0 && pinned ? pinned : 2047, size, set);
    return 0;
}

int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t *set) {
    if (fails(size)) return -1;
    int first = CPU_ISSET_S(1024, size, set), second = CPU_ISSET_S(2047, size, set);
    pinned = first == second ? 0 : first ? 1024 : 2047;
    return 0;
}

int machine_pinned_cpu(void) { return pinned; }
