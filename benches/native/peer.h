/* What `compare` asks of a C or C++ runtime. Each file here is built into a library of its own. */

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    double first, second;
} sums;

typedef void (*each_body)(void *context, size_t index);
typedef sums (*sum_body)(void *context, size_t index);

/* Called once, before any loop. Only OpenMP has a choice of schedule. */
void peer_start(size_t threads, int dynamic);

/* Calls `body` once for each index below `count`. */
void peer_each(size_t count, each_body body, void *context);

/* The same, adding up the results by the runtime's own reduction. */
sums peer_sum(size_t count, sum_body body, void *context);

#ifdef __cplusplus
}
#endif
