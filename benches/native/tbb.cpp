#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_reduce.h>
#include <tbb/task_arena.h>

#include "peer.h"

// Entering an arena has a cost, so there is one only when the thread count is not the default.
static tbb::task_arena *arena;

template <typename Loop> static auto run(const Loop &loop) {
    return arena ? arena->execute(loop) : loop();
}

void peer_start(size_t threads, int) {
    if (int(threads) != tbb::this_task_arena::max_concurrency()) {
        new tbb::global_control(tbb::global_control::max_allowed_parallelism, threads);
        arena = new tbb::task_arena(int(threads));
    }
}

void peer_each(size_t count, each_body body, void *context) {
    run([&] { tbb::parallel_for(size_t(0), count, [&](size_t i) { body(context, i); }); });
}

static sums add(sums left, sums right) {
    return {left.first + right.first, left.second + right.second};
}

sums peer_sum(size_t count, sum_body body, void *context) {
    using range = tbb::blocked_range<size_t>;
    auto fold = [&](const range &block, sums total) {
        for (size_t i = block.begin(); i < block.end(); i++) total = add(total, body(context, i));
        return total;
    };
    return run([&] { return tbb::parallel_reduce(range(0, count), sums{0, 0}, fold, add); });
}
