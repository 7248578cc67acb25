/* A library that takes BYTES of static thread-local storage. */
static __thread char room[BYTES] __attribute__((tls_model("initial-exec")));

char *tls_room(void) { return room; }
