//! Programs that only end if a waiting thread gives way to other work, as rayon's threads do.

use crate::common::{HAS_THREADS, beside_a_waiter, pool, pools};
use rayon::ThreadPool;
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// A closure that blocks until the other has run.
fn signal() -> (impl FnOnce() + Send, impl FnOnce() + Send) {
    let (sender, receiver) = mpsc::channel();
    (move || receiver.recv().unwrap(), move || sender.send(()).unwrap())
}

/// Runs `test` on each kind of pool, at the same time since it is mostly waiting.
fn on_pools(threads: usize, test: impl Fn(&ThreadPool) + Sync) {
    let (pools, test) = (pools(threads), &test);
    thread::scope(|scope| {
        pools.iter().filter(|_| HAS_THREADS).for_each(|pool| _ = scope.spawn(move || test(pool)));
    });
}

#[test]
fn a_task_runs_while_the_thief_that_spawned_it_blocks() {
    on_pools(2, |pool| {
        pool.scope(|scope| {
            beside_a_waiter(|| {
                for (wait, send) in (0..20).map(|_| signal()) {
                    scope.spawn(|_| send());
                    wait();
                }
            });
        });
    });
}

#[test]
fn a_task_runs_while_its_spawner_waits_for_a_thief_that_blocks() {
    on_pools(2, |pool| {
        let ((wait, send), stolen) = (signal(), Barrier::new(2));
        pool.scope(|scope| {
            rayon::join(|| (stolen.wait(), scope.spawn(|_| send())), || (stolen.wait(), wait()))
        });
    });
}

#[test]
fn half_of_a_join_runs_while_one_thread_waits_and_the_others_block() {
    on_pools(3, |pool| {
        let ((first, wake_first), (second, wake_second)) = (signal(), signal());
        let all = Barrier::new(3);
        let unrelated = || (all.wait(), rayon::join(second, || (wake_first(), wake_second())));
        pool.join(|| rayon::join(|| all.wait(), || (all.wait(), first())), unrelated);
    });
}

#[test]
fn a_task_runs_in_the_place_of_a_thread_that_is_in_another_pool() {
    on_pools(2, |outer| {
        let (wait, send) = signal();
        let back = || outer.scope(|scope| (scope.spawn(|_| send()), wait()));
        outer.install(|| pool(2).install(back));
    });
}

#[test]
fn a_worker_that_is_in_another_pool_takes_part_in_a_broadcast() {
    on_pools(2, |outer| {
        let ((wait, send), (wait_for_start, start)) = (signal(), signal());
        outer.spawn(|| pool(2).install(|| (start(), wait()).1));
        wait_for_start();
        assert_eq!(outer.broadcast(|thread| thread.index()), [0, 1]);
        send();
    });
}

#[test]
fn a_job_runs_while_the_only_worker_is_in_another_pool() {
    on_pools(1, |outer| {
        let ((wait, send), (wait_for_end, end)) = (signal(), signal());
        outer.spawn(|| (rayon::spawn(send), pool(2).install(wait), end()).2);
        wait_for_end();
    });
}

#[test]
fn half_of_a_join_runs_while_the_only_thread_is_in_another_pool() {
    on_pools(1, |outer| {
        let (wait, send) = signal();
        outer.join(|| pool(2).install(wait), send);
    });
}

#[test]
fn a_task_runs_while_the_only_thread_is_in_another_pool() {
    on_pools(1, |outer| {
        let (inner, (wait, send)) = (pool(2), signal());
        outer.scope(|scope| (scope.spawn(|_| send()), inner.install(wait)));
        let (wait, send) = signal();
        let in_place = || inner.in_place_scope(|scope| scope.spawn(|_| wait()));
        outer.scope(|scope| (scope.spawn(|_| send()), in_place()));
    });
}

/// A guest blocks in seat 1, so worker 1 works in seat 0 when the pool is bound.
#[test]
fn a_first_broadcast_does_not_stop_a_worker_whose_seat_a_guest_has() {
    if !HAS_THREADS {
        return;
    }
    let (pool, (consume, produce)) = (&pool(2), signal());
    let ((wait_for_guest, enter), (wait_for_job, start)) = (signal(), signal());
    let (wait_for_broadcast, go_on) = signal();
    thread::scope(|threads| {
        pool.install(|| {
            threads.spawn(|| pool.install(|| (enter(), consume())));
            wait_for_guest();
        });
        pool.spawn(|| {
            start();
            wait_for_broadcast();
            rayon::join(|| (), || ());
            produce();
        });
        wait_for_job();
        pool.spawn_broadcast(|_| ());
        go_on();
    });
}

/// A thief that computes is no reason to start work that needs the waiter's lock.
fn hold_a_mutex_across(compute: impl Fn() + Sync) {
    on_pools(2, |pool| {
        let mutex = Mutex::new(0);
        pool.scope(|scope| {
            let mut value = mutex.lock().unwrap();
            beside_a_waiter(|| (scope.spawn(|_| *mutex.lock().unwrap() *= 2), compute()).1);
            *value += 1;
        });
        assert_eq!(mutex.into_inner().unwrap(), 2);
    });
}

#[test]
fn a_mutex_may_be_held_across_a_long_computation() {
    hold_a_mutex_across(|| {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(800) {}
    });
}

/// As by a debugger, or a shell's job control.
#[cfg(unix)]
#[test]
fn a_mutex_may_be_held_while_the_process_is_stopped() {
    hold_a_mutex_across(|| {
        let script = "sleep 0.1; kill -STOP $PPID; sleep 0.7; kill -CONT $PPID";
        let mut shell = std::process::Command::new("sh").args(["-c", script]).spawn().unwrap();
        while shell.try_wait().unwrap().is_none() {}
    });
}

#[test]
fn two_pools_call_each_other_to_any_depth() {
    fn bounce(this: &ThreadPool, other: &ThreadPool, depth: u32) -> u32 {
        if depth == 0 { 0 } else { 1 + this.install(|| bounce(other, this, depth - 1)) }
    }
    on_pools(1, |first| assert_eq!(bounce(first, &pool(1), 40), 40));
}

#[test]
fn a_job_runs_however_many_before_it_are_in_another_pool() {
    on_pools(1, |outer| {
        let (inner, all) = (pool(4), Barrier::new(4));
        outer.in_place_scope(|scope| {
            (0..3).for_each(|_| scope.spawn(|_| _ = inner.install(|| all.wait())));
            scope.spawn(|_| _ = all.wait());
            // The caller must not be the one to run them.
            let (wait, send) = signal();
            scope.spawn(|_| send());
            wait();
        });
    });
}
