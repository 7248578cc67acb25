/* Somebody else's library, which uses OpenMP. */
#include <omp.h>

/* Runs a region that calls `member` on each thread, and returns the size of its team. */
int neighbour_region(int threads, void (*member)(void)) {
    int size = 0;
#pragma omp parallel num_threads(threads)
    {
        member();
#pragma omp critical
        size++;
    }
    return size;
}
