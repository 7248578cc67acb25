//! A pipeline gives what a serial loop gives, with few items in flight.

use crate::common::*;
use parallel::{pipeline, try_pipeline};
use std::sync::mpsc;

#[test]
fn results_come_in_order_however_uneven_the_stages() {
    property(12, |rng| {
        let (len, seed) = (length(rng, 12), rng.u64(..));
        let rarities = [(); 3].map(|()| 20 + length(rng, 10));
        let work = |stage: usize, item: usize| {
            let slow = fastrand::Rng::with_seed(seed ^ (3 * item + stage) as u64)
                .usize(..rarities[stage])
                == 0;
            spin(if slow { 100_000 } else { 0 });
        };
        // Neither `Send` nor of a known length.
        let caller = std::rc::Rc::new(std::thread::current().id());
        let source = (0..).take_while(|&item| item < len).inspect(move |&item| {
            assert_eq!(std::thread::current().id(), *caller);
            work(0, item);
        });
        let mut words = Vec::new();
        pipeline(
            source,
            |item| (work(1, item), item.to_string()).1,
            |word| {
                work(2, words.len());
                words.push(word);
            },
        );
        assert!(words.into_iter().eq((0..len).map(|item| item.to_string())));
    });
}

#[test]
fn every_thread_transforms() {
    at_each_count(|threads| {
        // Here the caller waits for a helper in vain, so in the next pipeline it does not wait.
        let (caller, done) = (std::thread::current().id(), Flag::default());
        on_every_thread(|| match std::thread::current().id() == caller {
            true => (converse(1, 1), done.raise()).1,
            false => done.wait(),
        });
        // The first items may run before a helper has come, so only overlap is asked for.
        let (inside, full, start) = (Count::default(), Flag::default(), std::time::Instant::now());
        let transform = |_| {
            let _inside = inside.live();
            (0..100).take_while(|_| !full.is_raised()).for_each(|_| {
                match inside.get() == threads {
                    true => full.raise(),
                    false => nap(1),
                }
            });
        };
        pipeline(
            (0..).take_while(|_| !full.is_raised() && start.elapsed().as_secs() < 60),
            transform,
            |()| (),
        );
        assert!(full.is_raised());
    });
}

#[test]
fn the_items_in_flight_are_bounded() {
    at_each_count(|threads| {
        for (len, pause, batch) in [(6000 * threads.min(7), 0, 64), (100 * threads, 30_000, 1)] {
            let (items, mut most) = (Count::default(), 0);
            pipeline(
                (0..len).map(|_| items.live()),
                |item| item,
                |_item| {
                    // The consumer falls behind once the batches have grown.
                    spin(if items.get() > most { pause + 2000 } else { pause });
                    most = most.max(items.get());
                },
            );
            assert!(most <= (32 * threads + 1) * batch, "{most} items");
        }
    });
}

/// The source gives the next items only once the consumer has seen all before them.
fn converse(rounds: usize, items_per_round: usize) {
    let (answers, answered) = mpsc::channel();
    let source = (0..rounds * items_per_round).inspect(|item| {
        if item % items_per_round == 0 && *item > 0 {
            assert!(answered.iter().take(items_per_round).eq(item - items_per_round..*item));
        }
    });
    pipeline(source, |item| item, |item| answers.send(item).unwrap());
}

#[test]
fn a_blocked_source_holds_back_no_result() {
    at_each_count(|_| {
        [(200, 1), (20, 37), (4, 1000)].into_iter().for_each(|(a, b)| converse(a, b))
    });
}

#[test]
fn nothing_depends_on_a_helper_coming() {
    at_each_count(|threads| {
        let done = Meeting::of(threads);
        on_every_thread(|| (converse(5, 3), done.attend()).1);
        parallel::with_threads(2, || on_every_thread(|| converse(5, 3)));
    });
}

#[test]
fn stages_may_run_loops_and_pipelines() {
    at_each_count(|_| {
        let source = (0..20).inspect(|_| assert_loops_work());
        let mut consumed = 0;
        pipeline(
            source,
            |_| (assert_loops_work(), converse(3, 2)),
            |_| (assert_loops_work(), consumed += 1).1,
        );
        assert_eq!(consumed, 20);
    });
}

#[test]
fn the_earliest_error_stops_an_endless_source() {
    property(15, |rng| {
        let (values, mut consumed) = (Count::default(), 0);
        let [untransformed, unconsumed] = [(); 2].map(|()| length(rng, 11));
        let check = |item: (usize, Live), bad, stage| {
            if item.0 >= bad { Err((stage, item)) } else { Ok(item) }
        };
        let outcome = try_pipeline(
            (0..).map(|index| (index, values.live())),
            |item| check(item, untransformed, "transform"),
            |item| {
                check(item, unconsumed, "consume")
                    .map(|item| (assert_eq!(item.0, consumed), consumed += 1).1)
            },
        );
        let (stage, (index, _)) = outcome.err().unwrap();
        assert_eq!(stage, if untransformed <= unconsumed { "transform" } else { "consume" });
        assert_eq!([index, consumed], [untransformed.min(unconsumed); 2]);
        assert_eq!(values.get(), 0);
    });
}

#[test]
fn a_panic_in_any_stage_reaches_the_caller_and_leaks_nothing() {
    property(15, |rng| {
        let (values, fault) = (Count::default(), (rng.usize(..3), length(rng, 11)));
        let stage = |stage: usize| {
            move |item: (usize, Live)| if (stage, item.0) == fault { throw(fault) } else { item }
        };
        let source = (0..).map(|index| (index, values.live())).map(stage(0));
        let thrown: (usize, usize) =
            payload(|| pipeline(source, stage(1), |item| _ = stage(2)(item)));
        assert_eq!((thrown, values.get()), (fault, 0));
    });
}

#[test]
fn an_error_lets_go_of_a_source_that_waits_for_a_buffer() {
    property(10, |rng| {
        let (buffers, bad) = (1 + length(rng, 5), length(rng, 8));
        let (recycle, free) = mpsc::channel();
        (0..buffers).for_each(|_| recycle.send(()).unwrap());
        let consume = move |item| if item == bad { Err(item) } else { Ok(_ = recycle.send(())) };
        assert_eq!(try_pipeline(free.iter().zip(0..), |(_, item)| Ok(item), consume), Err(bad));

        // Here each item gives its buffer back when it is dropped.
        let (recycle, free) = mpsc::channel();
        (0..buffers).for_each(|_| recycle.send(()).unwrap());
        let source = free.iter().zip(0..).map(|(_, item)| (item, OnDrop(|| _ = recycle.send(()))));
        let transform = |(item, buffer)| if item == bad { throw(bad) } else { buffer };
        assert_eq!(payload::<usize, _>(|| pipeline(source, transform, drop)), bad);
    });
}

#[test]
fn a_blocked_source_holds_no_thread_of_the_pool() {
    at_each_count(|threads| {
        let source = (0..200).inspect(|item| {
            if item % 100 == 99 {
                let meeting = Meeting::of(threads);
                parallel::for_each(0..threads, |_| meeting.attend());
            }
        });
        let mut consumed = 0;
        pipeline(source, |item| item, |_| consumed += 1);
        assert_eq!(consumed, 200);
    });
}

#[test]
fn every_thread_helps_with_a_loop_inside_one_item() {
    at_each_count(|_| {
        for long in [0, 5, 301, 302] {
            let transform = |item| (item == long).then(|| on_every_thread(|| ()));
            let mut loops = 0;
            pipeline(0..20_000, transform, |ran| loops += ran.iter().count());
            assert_eq!(loops, 1);
        }
    });
}

#[test]
fn a_consumer_may_panic_when_it_is_dropped_after_an_error() {
    struct Unflushed;
    impl Drop for Unflushed {
        fn drop(&mut self) {
            throw("flush");
        }
    }
    at_each_count(|_| {
        let output = Unflushed;
        let consume = move |_| (&output, Err(())).1;
        let payload = catch(|| try_pipeline(0..9, Ok, consume)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"flush"));
    });
}
