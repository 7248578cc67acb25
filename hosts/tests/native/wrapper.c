/* A library that links the example plugin, and uses it from a constructor. */
int plugin_primes(unsigned end);
int plugin_primes_in_task(unsigned end);

int wrapper_primes[2];

__attribute__((constructor)) static void loaded(void) {
    wrapper_primes[0] = plugin_primes(100000);
    wrapper_primes[1] = plugin_primes_in_task(100000);
}
