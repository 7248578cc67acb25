/* A Windows host that loads the plugin, uses it and frees it, and fails if anything is left.
 *
 *     x86_64-w64-mingw32-gcc hosts/plugin/host-windows.c -o host.exe && host.exe PLUGIN.dll
 */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#include <tlhelp32.h>

static const char *path;

static void check(int holds, const char *reason) {
    if (holds) return;
    fprintf(stderr, "host: %s\n", reason);
    exit(1);
}

static int threads(void) {
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    int count = 0;
    for (BOOL more = Thread32First(list, &thread); more; more = Thread32Next(list, &thread))
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(list);
    return count;
}

static int call(HMODULE plugin, const char *name) {
    int (*function)(unsigned) = (void *)GetProcAddress(plugin, name);
    check(function != NULL, name);
    return function(100000);
}

static HMODULE use(void) {
    HMODULE plugin = LoadLibraryA(path);
    check(plugin != NULL, "the plugin does not load");
    check(call(plugin, "plugin_primes") == 9592, "a loop miscounts");
    check(call(plugin, "plugin_primes_in_task") == 9592, "a task miscounts");
    return plugin;
}

static int is_loaded(void) { return GetModuleHandleA("example_plugin.dll") != NULL; }

static DWORD WINAPI cycle(void *unused) {
    HMODULE plugin = use();
    check(is_loaded(), "the plugin has another name");
    check(call(plugin, "plugin_stop") == 0, "the plugin did not stop");
    FreeLibrary(plugin);
    check(!is_loaded(), "the plugin is still loaded");
    return 0;
}

int main(int argc, char **argv) {
    check(argc == 2, "usage: host.exe PLUGIN.dll");
    path = argv[1];
    int before = threads();
    for (int i = 0; i < 50; i++) cycle(NULL);

    /* A thread that has used the plugin may exit after the unload. */
    HANDLE thread = CreateThread(NULL, 0, cycle, NULL, 0, NULL);
    check(WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0, "no thread");

    /* If the host forgets to stop it, it stays loaded for as long as it has threads. */
    HMODULE plugin = use();
    int has_threads = threads() > before + 1;
    FreeLibrary(plugin);
    check(is_loaded() || !has_threads, "the plugin was unloaded under its threads");
    cycle(NULL);

    /* A thread is listed for a moment after it has been joined. */
    for (int i = 0; i < 5000 && threads() > before; i++) Sleep(1);
    check(threads() == before, "threads are left");
    puts("the plugin unloaded every time, and left no thread");
}
