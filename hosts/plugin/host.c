/* A host that loads the plugin, uses it and unloads it, over and over, and reports what is left.
 *
 *     cc hosts/plugin/host.c -o host -ldl && ./host PLUGIN.so [CYCLES [END]]
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void fail(const char *reason) {
    fprintf(stderr, "host: %s\n", reason);
    exit(1);
}

static void *find(void *plugin, const char *name) {
    void *function = dlsym(plugin, name);
    if (!function) fail(dlerror());
    return function;
}

static int threads(void) {
    struct stat tasks;
    if (stat("/proc/self/task", &tasks)) fail("/proc is not mounted");
    return (int)tasks.st_nlink - 2;
}

static double heap(void) {
    struct mallinfo2 usage = mallinfo2();
    return usage.uordblks + usage.hblkhd;
}

static int primes, most_threads, kept;

static void cycle(const char *path, unsigned end) {
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin) fail(dlerror());
    int (*count)(unsigned) = find(plugin, "plugin_primes");
    int (*count_in_task)(unsigned) = find(plugin, "plugin_primes_in_task");
    int (*stop)(void) = find(plugin, "plugin_stop");

    primes = count(end);
    if (count_in_task(end) != primes) fail("the two counts differ");
    if (threads() > most_threads) most_threads = threads();

    kept = stop();
    if (kept < 0) fail("the plugin did not stop");
    dlclose(plugin);
    if (dlopen(path, RTLD_NOW | RTLD_NOLOAD)) fail("the plugin is still loaded");
}

int main(int argc, char **argv) {
    int cycles = argc > 2 ? atoi(argv[2]) : 100;
    unsigned end = argc > 3 ? strtoul(argv[3], NULL, 10) : 100000;
    if (argc < 2 || cycles < 1) fail("usage: host PLUGIN.so [CYCLES [END]]");

    /* The C library and the OpenMP runtime fill their own caches first. */
    for (int i = 0; i < 20; i++) cycle(argv[1], end);
    double before = heap();
    for (int i = 0; i < cycles; i++) cycle(argv[1], end);
    double leaked = (heap() - before) / cycles;

    /* The kernel lists a thread for a moment after it has been joined. */
    for (int i = 0; i < 5000 && kept == 0 && threads() > 1; i++) usleep(1000);
    printf("primes: %d\nmost threads: %d\nkept by OpenMP: %d\nthreads left: %d\n", primes,
           most_threads, kept, threads() - 1);
    printf("bytes leaked per cycle: %.0f\n", leaked);
}
