//! Arenas: their seats, their crews, and waiting for their jobs.

use crate::backends::System;
use crate::harness::{Data, Meeting, Tally, elsewhere, large_model, model, race};
use loom_tests::arena::{self, Config, Order, OwnedArena};
use loom_tests::{Backend, Lending, Manager, Pool, Spawner};
use std::sync::Arc;

/// `bundled` where `rayon-core` is patched.
struct Patched;

impl Backend for Patched {
    const NAME: &str = "bundled";
    const LENDING: Lending = Lending::Pool;

    fn pool(threads: usize, spawner: Spawner) -> Option<Arc<dyn Pool>> {
        Some(arena::lender::<Self>(threads, spawner))
    }
}

struct Off;

impl Backend for Off {
    const NAME: &str = "off";
    const LENDING: Lending = Lending::None;
}

fn new_arena<B: Backend>(threads: usize, is_bound: bool) -> Arc<OwnedArena> {
    let config = Config { threads: Some(threads), has_names: is_bound, ..Config::new() };
    let (arena, workers) = OwnedArena::new::<B>(config);
    workers.into_iter().for_each(|worker| worker.start().unwrap());
    Arc::new(arena)
}

/// Ends every thread, as the shared manager does where `rayon-core` is patched.
fn terminate() {
    loom_tests::replace_pool();
    arena::terminate();
    let manager = Manager::<Patched>::shared();
    let join = || manager.blocking_terminate(None).map(|ended| ended.joined);
    join().unwrap();
    arena::join_late_crews(join).unwrap();
}

/// Plain memory for each of two indexes.
#[derive(Clone, Default)]
struct Buffers([Data; 2]);

impl Buffers {
    fn visit(&self) {
        self.0[arena::thread_index().unwrap()].add(1);
    }

    fn total(&self) -> usize {
        self.0.iter().map(Data::get).sum()
    }
}

/// Fails if `seize` is not `Acquire` or `vacate` not `Release`, or without the fence of `vacate` or
/// of `publish`.
#[test]
fn a_seat_has_one_holder_and_passes_to_a_caller_that_waits() {
    model::<Patched, _>(1, 3, || {
        let (arena, buffers) = (new_arena::<Patched>(1, false), Buffers::default());
        let enter = {
            let buffers = buffers.clone();
            move || arena.install(|| buffers.visit())
        };
        race(enter.clone(), || (enter(), enter()));
        assert_eq!(buffers.total(), 3);
    });
}

/// Fails if a thief takes no seat.
#[test]
fn a_thief_and_a_second_caller_never_share_an_index() {
    let stolen = model::<System, _>(2, 2, || {
        let (buffers, elsewhere) = (Buffers::default(), elsewhere());
        let theirs = buffers.clone();
        let enter = move || arena::with_current::<System, _>(|all| all.install(|| theirs.visit()));
        let second = |_| (buffers.visit(), elsewhere()).1;
        loom::stop_exploring();
        arena::threads::<System>();
        loom::explore();
        let (_, (_, stolen)) =
            race(enter, || arena::join::<System, _, _>(|_| buffers.visit(), second));
        assert_eq!(buffers.total(), 3);
        stolen
    });
    assert_eq!(stolen, [false, true]);
}

/// Fails if `release` gives no `Wake`.
#[test]
fn a_thief_that_was_refused_a_seat_is_woken_when_one_is_freed() {
    model::<System, _>(2, 2, || {
        let (seated, halves) = (Meeting::of(1), Meeting::of(2));
        let theirs = seated.clone();
        let enter =
            move || arena::with_current::<System, _>(|all| all.install(|| theirs.look_in()));
        let join = || arena::join::<System, _, _>(|_| halves.attend(), |_| halves.attend());
        loom::stop_exploring();
        arena::threads::<System>();
        loom::explore();
        race(enter, || (seated.wait(), join()));
    });
}

/// Fails if `step_away` notifies nobody, or a waiter comes back to a seat that it has lost.
#[test]
fn a_job_gets_the_seat_of_a_waiter_when_the_other_thread_blocks_on_it() {
    model::<System, _>(2, 1, || {
        let (buffers, stolen, ran) = (Buffers::default(), Meeting::of(2), Meeting::of(1));
        let (theirs, done) = (buffers.clone(), ran.clone());
        let job = move || (theirs.visit(), done.look_in(), theirs.visit()).0;
        let spawn = || arena::with_current::<System, _>(|all| all.spawn(Order::Lifo, job));
        arena::with_current::<System, _>(|all| {
            all.install(|| {
                arena::join::<System, _, _>(
                    |_| stolen.attend(),
                    |_| (stolen.attend(), spawn(), ran.wait()),
                );
                // It may have had to go on without a seat, and then this takes one.
                buffers.visit();
            });
        });
        terminate();
        assert_eq!(buffers.total(), 3);
    });
}

/// Fails if `count_down` is not `Release` or `is_open` not `Acquire`, or if it wakes nobody.
#[test]
fn a_closure_that_is_handed_over_runs_before_the_call_returns() {
    model::<Patched, _>(1, 2, || {
        let (arena, data, elsewhere) =
            (new_arena::<Patched>(1, true), Data::default(), elsewhere());
        for round in 1..=2 {
            assert!(arena.install(|| (data.add(1), elsewhere()).1));
            assert_eq!(data.get(), round);
        }
    });
}

/// Fails if `post` does not unpark the workers, or a worker cannot take the seat of the guest.
#[test]
fn a_guest_broadcasts_to_the_worker_whose_seat_it_has() {
    model::<Patched, _>(1, 3, || {
        let (arena, buffers) = (new_arena::<Patched>(1, false), Buffers::default());
        arena.install(|| {
            buffers.visit();
            arena.broadcast(|_, _| buffers.visit());
            buffers.visit();
        });
        assert_eq!(buffers.total(), 3);
    });
}

/// Fails if `Parking::park` does not look at the unparker after it has said where it is parked.
#[test]
fn a_worker_that_waits_in_a_job_runs_its_mail() {
    model::<Patched, _>(1, 2, || {
        let [outer, inner] = [(); 2].map(|()| new_arena::<Patched>(1, true));
        let data = Data::default();
        outer.install(|| inner.install(|| outer.broadcast(|_, _| data.add(1))));
        assert_eq!(data.get(), 1);
    });
}

/// Fails if `unlock` does not unpark the listeners.
#[test]
fn a_worker_that_waits_for_another_arena_runs_its_call_back() {
    model::<Patched, _>(1, 2, || {
        let [outer, inner] = [(); 2].map(|()| new_arena::<Patched>(1, true));
        assert_eq!(outer.install(|| inner.install(|| outer.install(|| 7))), 7);
    });
}

/// Fails if a finished crew takes a job, or a crew finishes while one is running.
#[test]
fn no_job_is_lost_to_a_termination() {
    model::<Patched, _>(1, 2, || {
        let (arena, ran) = (new_arena::<Patched>(1, false), Arc::new(Tally::default()));
        let (first, second) = (Arc::clone(&ran), Arc::clone(&ran));
        let last = move || second.add();
        let job = move || {
            (first.add(), arena::with_current::<Patched, _>(|own| own.spawn(Order::Lifo, last))).1
        };
        race(terminate, || arena.spawn(Order::Lifo, job));
        terminate();
        assert_eq!(ran.get(), 2);
    });
}

/// Fails if a crew that the job makes after the termination has begun is not closed too.
#[test]
fn a_termination_waits_for_what_its_last_job_spawns_in_another_arena() {
    model::<Patched, _>(1, 2, || {
        let [first, second] = [(); 2].map(|()| new_arena::<Patched>(1, false));
        let (data, theirs) = (Data::default(), Arc::clone(&second));
        let last = data.adder();
        first.spawn(Order::Lifo, move || theirs.spawn(Order::Lifo, last));
        terminate();
        assert_eq!(data.get(), 1);
    });
}

/// Fails if a start handler runs without the seat of its index.
#[test]
fn a_start_handler_never_runs_beside_a_job_from_before_a_termination() {
    model::<Patched, _>(1, 1, || {
        let buffers = Buffers::default();
        let visit = || {
            let buffers = buffers.clone();
            move || buffers.visit()
        };
        let greet = visit();
        let config = Config {
            threads: Some(1),
            on_start: Some(Box::new(move |_| greet())),
            ..Config::new()
        };
        let (arena, workers) = OwnedArena::new::<Patched>(config);
        workers.into_iter().for_each(|worker| worker.start().unwrap());
        arena.spawn(Order::Lifo, visit());
        arena::terminate();
        arena.spawn(Order::Lifo, visit());
        terminate();
        assert_eq!(buffers.total(), 4);
    });
}

/// Fails if `defer` does not wake the scope's owner.
#[test]
fn a_scope_waits_for_the_task_that_its_broadcast_spawns() {
    model::<Patched, _>(1, 2, || {
        let (arena, data) = (new_arena::<Patched>(1, false), Data::default());
        arena.install(|| {
            arena.in_place_scope::<Patched, _>(Order::Lifo, |scope| {
                scope.spawn_broadcast(|scope, _, _| scope.spawn(|_| data.add(1)));
            });
        });
        assert_eq!(data.get(), 1);
    });
}

/// Fails if a runner that leaves a task behind sends for no other, or `push` relies on a runner that
/// has started.
#[test]
fn a_task_from_outside_does_not_wait_for_the_one_before() {
    model::<Patched, _>(1, 1, || {
        let (arena, both) = (new_arena::<Patched>(2, true), Meeting::of(2));
        arena.in_place_scope::<Patched, _>(Order::Lifo, |scope| {
            (0..2).for_each(|_| scope.spawn(|_| both.attend()));
        });
    });
}

/// Fails if a guest does not look for jobs after it has freed its seat.
#[test]
fn without_threads_a_job_is_run_by_its_spawner_or_by_the_holder_of_the_seat() {
    model::<Off, _>(1, 3, || {
        let (arena, data) = (new_arena::<Off>(1, false), Data::default());
        let theirs = Arc::clone(&arena);
        race(move || theirs.install(|| ()), || arena.spawn(Order::Lifo, data.adder()));
        assert_eq!(data.get(), 1);
    });
}

/// Fails if a thief keeps its index when it gives its permit back.
#[test]
fn threads_under_a_cap_have_different_indexes() {
    model::<System, _>(3, 1, || {
        let buffers = Buffers::default();
        let visit = |_| buffers.visit();
        let joins = || {
            // The first to ask makes the table of indexes, in a way that loom does not see.
            visit(false);
            arena::join::<System, _, _>(
                |_| (visit(false), arena::join::<System, _, _>(visit, visit)),
                visit,
            )
        };
        loom_tests::with_threads(2, || arena::with_current::<System, _>(|all| all.install(joins)));
        assert_eq!(buffers.total(), 5);
    });
}

/// The pool's one thread may be helping when the job arrives.
///
/// Fails if `wake_all` wakes no helper.
#[test]
fn a_helper_that_is_called_away_comes_back_for_a_join() {
    model::<Patched, _>(2, 2, || {
        let halves = Meeting::of(2);
        let spawn = || arena::with_current::<Patched, _>(|all| all.spawn(Order::Lifo, || ()));
        arena::join::<Patched, _, _>(|_| (spawn(), halves.attend()), |_| halves.attend());
        terminate();
    });
}

/// The first task's runner may still be at work when the broadcast and the second task come.
///
/// Fails if a runner does not look for mail.
#[test]
fn a_task_from_outside_does_not_overtake_a_broadcast() {
    model::<Patched, _>(1, 2, || {
        let data = Data::default();
        new_arena::<Patched>(1, true).in_place_scope::<Patched, _>(Order::Lifo, |scope| {
            scope.spawn(|_| ());
            scope.spawn_broadcast(|_, _, _| data.add(1));
            scope.spawn(|_| assert_eq!(data.get(), 1));
        });
    });
}

/// The job makes the termination start a worker in the adopted thread's place, with the same unparker.
/// That worker's crew cannot end before the adopted thread has run the next crew's mail.
///
/// Fails if `Parking::park` drops its guard before it has said where it is parked.
#[test]
fn an_adopted_thread_that_waits_goes_on_to_the_next_crew() {
    large_model::<Patched, _>(1, 2, || {
        let config = Config { threads: Some(1), adopts_caller: true, ..Config::new() };
        let (own, workers) = OwnedArena::new::<Patched>(config);
        workers.into_iter().for_each(|worker| worker.adopt_current_thread());
        let (third, done) = (new_arena::<Patched>(1, false), Meeting::of(1));
        let theirs = done.clone();
        new_arena::<Patched>(1, true).install(|| {
            own.spawn(Order::Lifo, move || third.install(|| theirs.wait()));
            arena::terminate();
            own.broadcast(|_, _| (loom::skip_branch(), done.look_in()));
        });
        terminate();
    });
}

/// Each call finds the arena's threads all waiting for the other arena.
///
/// Fails if a crew has only as many spares as workers.
#[test]
fn arenas_that_call_each_other_get_a_spare_for_each_call() {
    model::<Patched, _>(1, 0, || {
        let (outer, inner) = (new_arena::<Patched>(1, false), new_arena::<Patched>(1, true));
        let there_and_back = |then: &(dyn Fn() + Sync)| inner.install(|| outer.install(then));
        let ran = Tally::default();
        outer.install(|| there_and_back(&|| there_and_back(&|| there_and_back(&|| ran.add()))));
        assert_eq!(ran.get(), 1);
        terminate();
    });
}
