//! With `tracing`, the caller's span is current in bodies and tasks.

use crate::common::*;
use tracing::{Span, info_span};

fn current() -> Option<&'static str> {
    Span::current().metadata().map(|span| span.name())
}

fn check_spans(threads: usize) {
    let executor = crate::executors::executor(parallel::ExecutorConfig::latency());
    let expect = |name| move || assert_eq!(current(), name);
    let task = info_span!("request").in_scope(|| {
        let in_request = expect(Some("request"));
        on_every_thread(in_request);
        let meeting = Meeting::of(threads.min(2));
        let half = || (meeting.attend(), in_request());
        parallel::join(half, half);
        parallel::scope(|_| {
            info_span!("inner").in_scope(|| on_every_thread(expect(Some("inner"))))
        });
        executor.run(in_request).unwrap();
        executor.spawn(move || on_every_thread(in_request)).unwrap()
    });
    task.join().unwrap();

    // No span stays behind on a thread.
    on_every_thread(expect(None));
    executor.run(|| on_every_thread(expect(None))).unwrap();
}

#[test]
fn the_span_follows_work_under_a_global_subscriber() {
    alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        for_each_count(check_spans);
    });
}

#[test]
fn the_span_follows_work_under_the_callers_own_subscriber() {
    at_each_count(|threads| {
        tracing::subscriber::with_default(tracing_subscriber::registry(), || check_spans(threads));
    });
}

#[test]
fn a_scoped_task_runs_in_the_span_of_its_scope() {
    at_each_count(|threads| {
        let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
        let _span = info_span!("scope").entered();
        let meeting = Meeting::of(threads);
        let task = || (meeting.attend(), assert_eq!(current(), Some("scope"))).1;
        parallel::scope(|scope| (0..threads).for_each(|_| scope.spawn(|_| task())));
    });
}

#[test]
fn a_subscriber_that_panics_on_a_thief_is_a_panic_of_the_join() {
    struct Fussy(std::thread::ThreadId, Flag);

    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Fussy {
        fn on_enter(&self, _: &tracing::Id, _: tracing_subscriber::layer::Context<'_, S>) {
            if std::thread::current().id() != self.0 {
                self.1.raise();
                throw("fussy");
            }
        }
    }

    at_each_count(|threads| {
        let stolen = Flag::default();
        let layer = Fussy(std::thread::current().id(), stolen.clone());
        let subscriber =
            tracing_subscriber::Layer::with_subscriber(layer, tracing_subscriber::registry());
        let join = || parallel::join(|| stolen.wait(), || String::from("never made"));
        if threads > 1 {
            let _subscriber = tracing::subscriber::set_default(subscriber);
            let nested = || parallel::scope(|_| info_span!("inner").in_scope(join));
            assert_eq!(payload::<&str, _>(nested), "fussy");
        }
    });
}
