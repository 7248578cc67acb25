use crate::assert_fails;
use crate::support::*;
use parallel_graph::{Registry, Request};
use std::any::Any;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

#[test]
fn a_device_is_created_once_on_first_use_with_its_options() {
    let created = Arc::new(Mutex::new(Vec::new()));
    let (mut registry, log) = (Registry::new(), created.clone());
    registry.register("Mine", move |options| {
        options.allow_only(&["level"])?;
        let level = options.get::<u8>("level")?;
        log.lock().unwrap().push(level);
        Ok(kernels(&["Neg"]))
    });
    let build = |registry: &Registry| on(chain(&["Neg"]), "mine").build(registry);
    assert_fails(
        build(registry.set_option("mine", "level", "high").unwrap()),
        &["`mine`", "level=high"],
    );
    registry.set_option("mine", "level", " 3 ").unwrap();
    assert!(created.lock().unwrap().is_empty());
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| build(&registry).unwrap())))
    });
    assert_eq!(*created.lock().unwrap(), [Some(3)]);
    assert_fails(registry.set_option("mine", "level", "4"), &["in use"]);
}

#[test]
fn calls_to_a_device_that_is_not_thread_safe_never_overlap() {
    let (registry, counts) = registry();
    let hammer = || {
        let model = on(chain(&["Neg"]), "remote").max_plans(2).build(&registry).unwrap();
        for i in 0..200 {
            assert_eq!(floats(&model.run(with_x(&vec![1.0; 1 + i % 3])).unwrap(), "y")[0], -1.0);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(hammer))));
    assert_eq!((counts.violations.load(SeqCst), counts.live.load(SeqCst)), (0, 0));
}

#[test]
fn a_device_outlives_its_programs_and_buffers_in_any_drop_order() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..100 {
        let ((registry, counts), x) = (registry(), vector(&[1.0]));
        let model = on(chain(&["Neg"]), "remote").build(&registry).unwrap();
        let outputs = model.run(Request::new().input("x", &x)).unwrap();
        let mut all: [Box<dyn Any>; 4] =
            [Box::new(registry), Box::new(model), Box::new(x), Box::new(outputs)];
        rng.shuffle(&mut all);
        drop(all);
        assert!(counts.dropped.load(SeqCst));
        assert_eq!((counts.violations.load(SeqCst), counts.live.load(SeqCst)), (0, 0));
    }
}
