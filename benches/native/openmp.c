#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp.h>

#include "peer.h"

static int team;
static int is_dynamic;

void peer_start(size_t threads, int dynamic) {
    team = (int)threads;
    is_dynamic = dynamic;
}

/* The file of the runtime that these pragmas call. */
const char *peer_runtime_file(void) {
    Dl_info info;
    return dladdr((void *)omp_get_num_threads, &info) ? info.dli_fname : NULL;
}

/* The default chunk of one index would spend cheap loops on the shared counter. */
static size_t chunk(size_t count) {
    size_t size = count / (16 * (size_t)team);
    return size ? size : 1;
}

void peer_each(size_t count, each_body body, void *context) {
    if (is_dynamic) {
#pragma omp parallel for num_threads(team) schedule(dynamic, chunk(count))
        for (size_t i = 0; i < count; i++) body(context, i);
    } else {
#pragma omp parallel for num_threads(team) schedule(static)
        for (size_t i = 0; i < count; i++) body(context, i);
    }
}

static void add(double *first, double *second, sums part) {
    *first += part.first;
    *second += part.second;
}

sums peer_sum(size_t count, sum_body body, void *context) {
    double a = 0, b = 0;
    if (is_dynamic) {
#pragma omp parallel for num_threads(team) schedule(dynamic, chunk(count)) reduction(+ : a, b)
        for (size_t i = 0; i < count; i++) add(&a, &b, body(context, i));
    } else {
#pragma omp parallel for num_threads(team) schedule(static) reduction(+ : a, b)
        for (size_t i = 0; i < count; i++) add(&a, &b, body(context, i));
    }
    return (sums){a, b};
}
