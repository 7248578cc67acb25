//! The scheduler's guarantee: no hidden work, bounded blocks, isolation, and no lost threads.
//!
//! Most tests block the owner of some work until other threads have run it, so work that is hidden
//! makes them wait in vain. A nap only sets a least duration, or gives a mistake a chance to show.

use crate::common::*;
use crate::executors::executor;
use parallel::{ExecutorConfig, ExecutorManager};
use parallel::{for_each, for_each_block, join, scope, with_threads};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{OnceLock, mpsc};
use std::thread;

type Work<'a> = &'a (dyn Fn() + Sync);

/// A named way of running work once.
type Place = (&'static str, fn(Work));

/// The work runs on another thread, while the caller waits for the construct.
const ON_A_HELPER: [Place; 3] = [
    ("in a stolen half", |work| {
        let started = Flag::default();
        join(
            || started.wait(),
            || {
                started.raise();
                work();
            },
        );
    }),
    ("in a stolen task", |work| {
        let started = Flag::default();
        scope(|scope| {
            scope.spawn(|_| {
                started.raise();
                work();
            });
            started.wait();
        });
    }),
    ("in a stolen item", |work| {
        let (caller, chosen, meeting) = (thread::current().id(), Count::default(), Meeting::of(2));
        for_each(0..2, |_| {
            meeting.attend();
            if thread::current().id() != caller && chosen.add() == 0 {
                work();
            }
        });
    }),
];

/// The work runs within a construct, on whichever thread.
const NESTED: [Place; 4] = [
    ("in a first half", |work| join(work, || ()).0),
    ("in a scope's body", |work| scope(|_| work())),
    ("in a scope's task", |work| scope(|scope| scope.spawn(|_| work()))),
    ("in a loop", |work| for_each(0..2, |index| [work, &|| ()][index]())),
];

const OUTERMOST: [Place; 3] = [
    ("in no construct", |work| work()),
    ("under a cap", |work| with_threads(2, work)),
    ("in an executor's task", |work| executor(ExecutorConfig::latency()).run(work).unwrap()),
];

/// Long enough for idle threads to fall asleep.
fn let_the_others_sleep() {
    nap(10);
}

/// Takes longer than a loop may run without help. On a busy machine, `system` allows it 10 ms.
fn be_slow() {
    nap(if cfg!(feature = "system") { 11 } else { 3 });
}

/// Runs `test` at each count that has a second thread, with the stack for deep recursion.
fn with_helpers(test: impl Fn(usize) + Sync) {
    at_each_count(|threads| {
        if threads > 1 {
            thread::scope(|scope| {
                let caller = thread::Builder::new().stack_size(64 << 20);
                caller.spawn_scoped(scope, || test(threads)).unwrap();
            });
        }
    });
}

/// Runs `test` in every place, with the other threads awake and asleep. At two threads, the only
/// free one in [`ON_A_HELPER`] waits for an ancestor.
fn everywhere(test: impl Fn() + Sync) {
    with_helpers(|_| {
        for (name, place) in OUTERMOST.iter().chain(&NESTED).chain(&ON_A_HELPER) {
            eprintln!("{name}");
            place(&test);
            place(&|| {
                let_the_others_sleep();
                test();
            });
        }
    });
}

fn beneath(depth: usize, place: fn(Work), work: Work) {
    if depth == 0 { work() } else { place(&|| beneath(depth - 1, place, work)) }
}

fn beneath_joins(depth: usize, work: Work) {
    beneath(depth, NESTED[0].1, work);
}

/// One `join` of the program, so that every call shares a history.
fn the_join(a: Work, b: Work) {
    join(a, b);
}

/// One loop of the program, likewise.
fn the_loop(len: usize, body: &(dyn Fn(Range<usize>) + Sync)) {
    for_each_block(0..len, body);
}

/// Ends only if another thread takes the second half.
fn blocked_join() {
    let taken = Flag::default();
    the_join(&|| taken.wait(), &|| taken.raise());
}

/// Ends only if other threads take every item outside the block that starts `nth`, from 0.
///
/// A loop may run one block before it gets help. So the first is slow, unless it is the `nth`.
fn blocked_loop(len: usize, nth: usize) {
    let (started, done) = (Count::default(), AtomicUsize::new(0));
    the_loop(len, &|block| {
        match started.add() {
            n if n == nth => {
                eventually("the other items", || done.load(SeqCst) + block.len() == len);
            }
            0 => be_slow(),
            _ => (),
        }
        done.fetch_add(block.len(), SeqCst);
    });
    assert!(started.get() > nth, "{len} items ran in {} blocks", started.get());
}

fn cheap_loops(len: usize, calls: usize) {
    let calls = if is_slowed() { calls.min(10) } else { calls };
    (0..calls).for_each(|_| the_loop(len, &|_| ()));
}

/// Ends only if `threads` items run at the same time.
fn meet(threads: usize) {
    let meeting = Meeting::of(threads);
    for_each(0..threads, |_| meeting.attend());
}

#[test]
fn every_half_of_a_long_chain_is_taken_from_its_blocked_owner() {
    fn chain(left: usize, taken: &Count) {
        match left {
            0 => eventually("every second half", || taken.get() == 1000),
            _ => _ = join(|| chain(left - 1, taken), || taken.add()),
        }
    }
    everywhere(|| chain(1000, &Count::default()));
}

#[test]
fn a_half_is_taken_at_any_depth() {
    everywhere(|| [0, 12, 300].into_iter().for_each(|depth| beneath_joins(depth, &blocked_join)));
}

#[test]
fn a_half_is_taken_after_a_fine_tree() {
    fn tree(levels: u32) {
        if levels > 0 {
            the_join(&|| tree(levels - 1), &|| tree(levels - 1));
        }
    }
    everywhere(|| {
        for depth in [0, 1, 12] {
            beneath_joins(depth, &|| {
                tree(12);
                blocked_join();
            });
        }
    });
}

#[test]
fn a_half_is_taken_after_a_cheap_history() {
    everywhere(|| {
        for (calls, pause) in [(50, 0), (3000, 0), (3000, 10)] {
            (0..calls).for_each(|_| the_join(&|| (), &|| ()));
            nap(pause);
            blocked_join();
        }
    });
}

#[test]
fn the_leaves_of_an_unbalanced_tree_reach_every_thread() {
    fn tree(leaves: usize, percent: usize, leaf: Work) {
        if leaves == 1 {
            return leaf();
        }
        let first = (leaves * percent / 100).clamp(1, leaves - 1);
        join(|| tree(first, percent, leaf), || tree(leaves - first, percent, leaf));
    }
    with_helpers(|threads| {
        for percent in [0, 10, 90, 100] {
            let meeting = Meeting::of(threads);
            tree(threads, percent, &|| meeting.attend());
        }
    });
}

#[test]
fn a_producer_and_a_consumer_end_over_a_bounded_channel() {
    let pipe = || {
        let (sender, receiver) = mpsc::sync_channel(2);
        let produce = move || (0..100).for_each(|number| sender.send(number).unwrap());
        assert_eq!(join(produce, move || receiver.iter().sum::<u32>()).1, 4950);
    };
    everywhere(|| [0, 12, 300].into_iter().for_each(|depth| beneath_joins(depth, &pipe)));
}

#[test]
fn every_task_is_taken_from_a_blocked_body_or_task() {
    fn flood<'a>(scope: &parallel::Scope<'_, 'a>, tasks: usize, taken: &'a Count) {
        (0..tasks).for_each(|_| scope.spawn(|_| _ = taken.add()));
        eventually("every task", || taken.get() == tasks);
    }
    everywhere(|| {
        for tasks in [1, 3000] {
            let (from_body, from_task) = (Count::default(), Count::default());
            scope(|scope| flood(scope, tasks, &from_body));
            scope(|scope| scope.spawn(|scope| flood(scope, tasks, &from_task)));
        }
    });
}

#[test]
fn tasks_that_spawn_tasks_reach_every_thread() {
    fn link<'a>(scope: &parallel::Scope<'_, 'a>, left: usize, meeting: &'a Meeting) {
        if left > 1 {
            scope.spawn(move |scope| link(scope, left - 1, meeting));
        }
        meeting.attend();
    }
    everywhere(|| {
        let meeting = Meeting::of(parallel::threads());
        scope(|scope| link(scope, parallel::threads(), &meeting));
    });
}

#[test]
fn every_item_outside_a_blocked_block_is_taken() {
    everywhere(|| {
        for (len, nth) in [(8, 1), (100, 5), (10_000, 1), (10_000, 5)] {
            blocked_loop(len, nth);
        }
    });
}

#[test]
fn items_are_taken_after_a_cheap_history() {
    with_helpers(|threads| {
        for len in [256, 16 * threads, 10_000] {
            for (calls, pause) in [(50, 0), (999, 10), (3000, 0)] {
                cheap_loops(len, calls);
                nap(pause);
                blocked_loop(len, 1);
            }
        }
    });
}

#[test]
fn a_loop_that_turns_costly_reaches_every_thread_in_that_call() {
    with_helpers(|threads| {
        for (calls, pause) in [(50, 0), (999, 10), (3000, 0)] {
            cheap_loops(16 * threads, calls);
            nap(pause);
            let (started, meeting) = (Count::default(), Meeting::of(threads));
            the_loop(16 * threads, &|_| {
                if started.add() == 0 { be_slow() } else { meeting.attend() }
            });
            assert!(started.get() > threads, "it ran in {} blocks", started.get());
        }
    });
}

#[test]
#[cfg(not(feature = "system"))]
fn a_loop_of_few_items_wakes_a_helper_before_its_first_block() {
    with_helpers(|threads| {
        for len in [2, 8 * threads - 1] {
            cheap_loops(len, 1000);
            let_the_others_sleep();
            blocked_loop(len, 0);
        }
    });
}

#[test]
#[cfg(not(feature = "system"))]
fn a_helper_that_is_awake_takes_items_during_the_first_block() {
    with_helpers(|threads| {
        parallel::hot(|| {
            meet(threads);
            for len in [1000, 10_000] {
                cheap_loops(len, 1000);
                blocked_loop(len, 0);
            }
        });
    });
}

#[test]
fn no_history_makes_a_block_larger_than_the_bound() {
    let check = || {
        for len in [2, 7, 8, 100, 1023, 10_000] {
            let bound = (len / (4 * parallel::threads())).max(1);
            let call = |cost| {
                the_loop(len, &|block| {
                    assert!(block.len() <= bound, "{block:?} of {len} is longer than {bound}");
                    if block.start == 0 {
                        spin(cost);
                    }
                });
            };
            let phases = [(300, 0), (2, 300_000), (20, 5000), (300, 0)];
            for (calls, cost) in phases {
                (0..calls).for_each(|_| call(cost));
                nap(1);
            }
        }
    };
    with_helpers(|_| OUTERMOST.iter().chain(&NESTED[..1]).for_each(|(_, place)| place(&check)));
}

#[test]
fn a_loop_beneath_hundreds_of_constructs_reaches_every_thread() {
    with_helpers(|_| {
        for (outer_name, outer) in OUTERMOST {
            for (name, place) in [NESTED[0], NESTED[1], NESTED[3]] {
                eprintln!("{name}, {outer_name}");
                outer(&|| {
                    let threads = parallel::threads();
                    beneath(300, place, &|| meet(threads));
                });
            }
        }
    });
}

/// Offers a half, tasks and items, and is slow to run them itself.
fn offer(work: Work) {
    join(|| nap(10), work);
    scope(|scope| {
        (0..4).for_each(|_| scope.spawn(|_| work()));
        nap(10);
    });
    for_each(0..8, |_| {
        work();
        nap(2);
    });
}

/// Has `beside` run a waiter and, at the same time, unrelated work that no other thread is free for.
fn a_waiter_leaves_alone(threads: usize, beside: fn(Work, Work)) {
    alone(|| {
        parallel::set_threads(threads).unwrap();
        for (name, place) in ON_A_HELPER {
            let (waiter, stolen, done) = (OnceLock::new(), Flag::default(), Flag::default());
            let wait = || {
                waiter.set(thread::current().id()).unwrap();
                place(&|| {
                    stolen.raise();
                    done.wait();
                });
            };
            beside(&wait, &|| {
                let _done = OnDrop(|| done.raise());
                stolen.wait();
                offer(&|| assert_ne!(waiter.get(), Some(&thread::current().id()), "{name}"));
            });
        }
    });
}

#[test]
fn a_waiter_runs_nothing_of_a_sibling() {
    a_waiter_leaves_alone(3, the_join);
}

#[test]
fn a_waiter_runs_nothing_of_another_caller() {
    a_waiter_leaves_alone(2, |a, b| {
        thread::scope(|scope| {
            scope.spawn(b);
            a();
        })
    });
}

#[test]
fn a_waiter_runs_no_task_of_an_enclosing_scope() {
    with_helpers(|_| {
        for (name, place) in ON_A_HELPER {
            let (waiter, waited) = (thread::current().id(), Flag::default());
            let task = || assert!(waited.is_raised() || thread::current().id() != waiter, "{name}");
            scope(|scope| {
                place(&|| {
                    (0..20).for_each(|_| scope.spawn(|_| task()));
                    nap(20);
                });
                waited.raise();
            });
        }
    });
}

/// Has another thread call `disturb` in the middle of work, which must keep all its threads.
fn work_keeps_its_threads(disturb: fn(), afterwards: fn()) {
    let from_outside = || thread::spawn(disturb).join().unwrap();
    with_helpers(|threads| {
        let (started, disturbed) = (Count::default(), Flag::default());
        let (before, after) = (Meeting::of(threads), Meeting::of(threads));
        for_each(0..2 * threads, |_| match started.add() {
            0 => {
                before.attend();
                from_outside();
                disturbed.raise();
            }
            n if n < threads => {
                before.attend();
                disturbed.wait();
            }
            _ => after.attend(),
        });
        afterwards();

        for (name, place) in NESTED.iter().chain(&ON_A_HELPER) {
            for asleep in [false, true] {
                eprintln!("{name}");
                parallel::set_threads(threads).unwrap();
                place(&|| {
                    from_outside();
                    if asleep {
                        let_the_others_sleep();
                    }
                    meet(threads);
                    blocked_join();
                });
                afterwards();
            }
        }
    });
}

#[test]
fn running_work_keeps_its_threads_through_a_termination_and_then_they_exit() {
    work_keeps_its_threads(
        || ExecutorManager::shared().terminate(),
        || eventually("the old threads to exit", || parallel::info().live_threads == 0),
    );
}

#[test]
fn running_work_keeps_its_threads_when_the_count_is_lowered() {
    work_keeps_its_threads(
        || parallel::set_threads(1).unwrap(),
        || assert_eq!(parallel::threads(), 1),
    );
}

#[test]
fn a_blocking_termination_lets_running_work_finish_on_all_its_threads() {
    with_helpers(|threads| {
        let started = Flag::default();
        let terminate = || {
            started.wait();
            ExecutorManager::shared().blocking_terminate()
        };
        thread::scope(|outside| {
            let terminator = outside.spawn(terminate);
            scope(|_| {
                meet(threads);
                started.raise();
                nap(20);
                meet(threads);
            });
            terminator.join().unwrap().unwrap();
        });
        eventually("the threads to exit by themselves", || parallel::info().live_threads == 0);
    });
}

/// What the policy should learn. A preempted loop looks long, so these tests try until one is not.
#[cfg(target_os = "linux")]
mod policy {
    use super::*;
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::PathBuf;

    fn tasks() -> BTreeSet<PathBuf> {
        fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path()).collect()
    }

    fn starts_no_thread(work: impl FnOnce()) -> bool {
        let before = tasks();
        work();
        tasks().is_subset(&before)
    }

    fn sparse_loops(len: usize) {
        for _ in 0..20 {
            cheap_loops(len, 1);
            nap(1);
        }
    }

    fn once_known_to_be_tiny(what: &str, holds: impl Fn(usize) -> bool) {
        alone(|| {
            parallel::set_threads(2).unwrap();
            // A preemption is remembered for long, but each of these lengths has its own history.
            let lengths = (2..20).flat_map(|shift| (4..8).map(move |len| len << shift));
            let attempt = |len| {
                cheap_loops(len, 200);
                sparse_loops(len);
                holds(len)
            };
            assert!(lengths.cycle().take(200).any(attempt), "{what}");
        });
    }

    #[test]
    fn sparse_tiny_loops_start_no_helper() {
        once_known_to_be_tiny("a thread was started", |len| {
            ExecutorManager::shared().blocking_terminate().unwrap();
            starts_no_thread(|| sparse_loops(len))
        });
    }

    #[test]
    fn sparse_tiny_loops_wake_no_helper() {
        once_known_to_be_tiny("the helper was woken", |len| {
            let helper = OnceLock::new();
            ON_A_HELPER[0].1(&|| helper.set(fs::canonicalize("/proc/thread-self")).unwrap());
            let status = helper.into_inner().unwrap().unwrap().join("status");
            let sleeps = || {
                let status = fs::read_to_string(&status).unwrap();
                let count = status.lines().find(|line| line.starts_with("voluntary_ctxt"));
                (status.contains("(sleeping)"), count.unwrap().to_owned())
            };
            eventually("the helper to sleep", || sleeps().0);
            let before = sleeps();
            sparse_loops(len);
            sleeps() == before
        });
    }

    #[test]
    fn a_new_caller_starts_no_thread_for_a_tiny_loop() {
        once_known_to_be_tiny("a thread was started", |len| {
            ExecutorManager::shared().blocking_terminate().unwrap();
            thread::spawn(move || starts_no_thread(|| cheap_loops(len, 1))).join().unwrap()
        });
    }

    #[test]
    fn heavy_neighbours_among_empty_items_are_spread_once_they_have_been_met() {
        alone(|| {
            parallel::set_threads(16).unwrap();
            let most_in_a_block = |_| {
                let most = AtomicUsize::new(0);
                the_loop(10_000, &|block| {
                    let heavy = block.end.min(5064).saturating_sub(block.start.max(5000));
                    if heavy > 0 {
                        most.fetch_max(heavy, SeqCst);
                        nap(heavy as u64);
                    }
                });
                most.into_inner()
            };
            cheap_loops(10_000, 100);
            let most: Vec<usize> = (0..10).map(most_in_a_block).collect();
            assert!(most[3..].iter().all(|&most| most <= 16), "{most:?}");
        });
    }
}

/// Has the kernel refuse `membarrier` to this thread, and to those that it starts.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn refuse_the_barrier() {
    let step = |code: u32, skip, k| libc::sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_membarrier as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the filter is valid, and only makes one call fail in this test's own process.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter), 0);
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_sandbox_that_refuses_the_barrier_hides_no_work() {
    alone(|| {
        refuse_the_barrier();
        for_each_count(|threads| {
            if threads > 1 {
                beneath_joins(40, &blocked_join);
            }
        });
    });
}
