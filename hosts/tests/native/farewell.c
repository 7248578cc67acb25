/* A library that calls back from its destructor, while the loader's lock is held. */
static void (*farewell)(void);

void on_unload(void (*callback)(void)) { farewell = callback; }

__attribute__((destructor)) static void unloaded(void) { farewell(); }
