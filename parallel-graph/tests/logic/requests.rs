use crate::support::*;
use crate::{PATIENCE, assert_fails, has_threads};
use parallel::ExecutorManager;
use parallel_graph::{DType, Error, Graph, Kernel, Kernels, Model, Registry};
use std::sync::{Arc, Mutex, mpsc};

/// A registry with `a` and `b`, which run `Neg` and `Abs` after calling these.
fn hooked(
    neg: impl Fn(&[f32]) + Send + Sync + 'static,
    abs: impl Fn(&[f32]) + Send + Sync + 'static,
) -> Registry {
    let mut registry = Registry::new();
    registry.insert("a", Kernels::new().op("Neg", kernel(|x, _| -x, neg)));
    registry.insert("b", Kernels::new().op("Abs", kernel(|x, _| x.abs(), abs)));
    registry
}

/// Two closures, each of which returns only once the other has been called.
fn meeting() -> [impl Fn() + Send + Sync; 2] {
    let ((to_a, at_a), (to_b, at_b)) = (mpsc::channel(), mpsc::channel());
    [(to_b, Mutex::new(at_a)), (to_a, Mutex::new(at_b))].map(|(other, own)| {
        move || {
            other.send(()).unwrap();
            own.lock().unwrap().recv_timeout(PATIENCE).unwrap();
        }
    })
}

#[test]
fn futures_and_callbacks_get_results_and_errors() {
    let model =
        on(chain(&["Neg", "Relu"]), "host").pin_op("Neg", "remote").build(&registry().0).unwrap();
    let outputs = pollster::block_on(model.submit(with_x(&[-2.0]))).unwrap();
    assert_eq!(floats(&outputs, "y"), [2.0]);
    assert!(outputs.reports().iter().all(|report| !report.time.is_zero()));
    assert_fails(model.submit(parallel_graph::Request::new()).wait(), &["`x`"]);

    model.submit_with(with_x(&[0.0]), |_| panic!("in a callback"));
    let (done, results) = mpsc::channel();
    for i in 0..50 {
        let done = done.clone();
        model.submit_with(with_x(&vec![-1.0; i % 5]), move |outputs| {
            done.send((i, outputs)).unwrap()
        });
    }
    drop((model, done));
    let right = |(i, outputs): &(usize, Result<_, _>)| {
        floats(outputs.as_ref().unwrap(), "y") == vec![1.0; i % 5]
    };
    assert_eq!(results.iter().filter(right).count(), 50);
}

#[test]
fn independent_branches_overlap() {
    let [a, b] = meeting();
    let graph = from_x().node("Neg", &["x"], &["p"]).node("Abs", &["x"], &["q"]);
    let graph = graph.output("p", DType::F32).output("q", DType::F32).build().unwrap();
    let model = on(graph, "a,b").build(&hooked(move |_| a(), move |_| b())).unwrap();
    if has_threads() {
        assert_eq!(floats(&model.run(with_x(&[-1.0])).unwrap(), "q"), [1.0]);
    }
}

#[test]
fn successive_requests_overlap() {
    // The second request's first stage meets the first request's second.
    let [a, b] = meeting();
    let registry = hooked(
        move |x| {
            if x == [2.0] {
                a()
            }
        },
        move |x| {
            if x == [-1.0] {
                b()
            }
        },
    );
    let model = on(chain(&["Neg", "Abs"]), "a,b").build(&registry).unwrap();
    model.prepare(with_x(&[0.0])).unwrap();
    if has_threads() {
        let pending = [1.0, 2.0].map(|x| model.submit(with_x(&[x])));
        assert_eq!(pending.map(|pending| floats(&pending.wait().unwrap(), "y")[0]), [1.0, 2.0]);
    }
}

#[test]
fn a_failure_or_panic_names_its_subgraph_and_leaves_the_model_usable() {
    let picky = Kernel::new(|_, call| match call.input(0)?.as_slice::<f32>()? {
        [-1.0] => Err("not this one".into()),
        [-2.0] => panic!("nor that"),
        [-3.0] => Ok(()),
        x => call.set_output(0, vector(x)),
    });
    let (mut registry, file) = (registry().0, tempfile::NamedTempFile::new().unwrap());
    registry.insert("picky", Kernels::new().op("Abs", picky));
    let model = on(chain(&["Neg", "Abs", "Neg"]), "picky,remote").build(&registry).unwrap();
    for (x, cause) in [(1.0, "not this one"), (2.0, "panicked: nor that"), (3.0, "did not set")] {
        assert_fails(model.run(with_x(&[x])), &["subgraph 1", "`picky`", "`v1`", cause]);
        assert_eq!(floats(&model.run(with_x(&[4.0])).unwrap(), "y"), [4.0]);
    }
    let Err(error) = model.submit(with_x(&[1.0])).wait() else { panic!() };
    assert!(std::error::Error::source(&error).unwrap().to_string().contains("not this one"));
    let Error::Subgraph { subgraph, .. } = error else { panic!() };
    subgraph.save(file.path()).unwrap();
    assert_eq!(Graph::load(file.path()).unwrap().inputs()[0].name(), "v0");
}

#[test]
fn a_blocking_run_works_from_a_callback_and_from_the_models_own_executor() {
    let executor = ExecutorManager::new().executor("mine").unwrap();
    let model = on(chain(&["Neg"]), "host")
        .executor("host", executor.clone())
        .build(&registry().0)
        .unwrap();
    let (done, results) = mpsc::channel();
    let nested = |model: &Model| {
        let (model, done) = (model.clone(), done.clone());
        move || done.send(model.run(with_x(&[1.0]))).unwrap()
    };
    let callback = nested(&model);
    model.submit_with(with_x(&[0.0]), move |_| callback());
    let _task = executor.spawn(nested(&model)).unwrap();
    for _ in 0..2 {
        assert_eq!(floats(&results.recv_timeout(PATIENCE).unwrap().unwrap(), "y"), [-1.0]);
    }
}

#[test]
fn terminating_loses_no_request_and_leaves_the_model_usable() {
    let (manager, armed) = (ExecutorManager::new(), Arc::new(Mutex::new(Some(()))));
    let to_end = manager.clone();
    let registry = hooked(
        move |_| armed.lock().unwrap().take().into_iter().for_each(|()| to_end.terminate()),
        |_| {},
    );
    let model =
        on(chain(&["Neg", "Abs"]), "a,b").manager(manager.clone()).build(&registry).unwrap();
    for _ in 0..2 {
        let pending = Vec::from_iter((0..20).map(|len| model.submit(with_x(&vec![1.0; len]))));
        manager.blocking_terminate().unwrap();
        for (len, pending) in pending.into_iter().enumerate() {
            assert_eq!(floats(&pending.wait().unwrap(), "y"), vec![1.0; len]);
        }
    }
    let given = manager.executor("given").unwrap();
    let model = on(chain(&["Neg"]), "a").executor("a", given.clone()).build(&registry).unwrap();
    given.terminate();
    assert_fails(model.run(with_x(&[1.0])), &["`given`", "terminated"]);
}
