#include <pthreadpool.h>

#include "peer.h"

static pthreadpool_t pool;

void peer_start(size_t threads, int dynamic) {
    (void)dynamic;
    pool = pthreadpool_create(threads);
}

void peer_each(size_t count, each_body body, void *context) {
    pthreadpool_parallelize_1d(pool, body, context, count, 0);
}

struct reduction {
    sum_body body;
    void *context;
    sums *parts;
};

static void store_part(void *context, size_t i) {
    struct reduction *reduction = context;
    reduction->parts[i] = reduction->body(reduction->context, i);
}

/* pthreadpool has no reduction: its users keep a result for each piece. There are few pieces. */
sums peer_sum(size_t count, sum_body body, void *context) {
    sums parts[count + 1], total = {0, 0};
    peer_each(count, store_part, &(struct reduction){body, context, parts});
    for (size_t i = 0; i < count; i++) {
        total.first += parts[i].first;
        total.second += parts[i].second;
    }
    return total;
}
