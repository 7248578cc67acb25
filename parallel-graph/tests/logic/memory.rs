//! Attempts to leak memory, or to reach it after it has gone, from safe code.

use crate::support::*;
use crate::{PATIENCE, assert_fails, has_threads};
use parallel_graph::{
    BoxError, Buffer, Call, DType, Device, Kernel, Kernels, Memory, Node, Program, Registry,
    Request, Subgraph, Tensor, TensorMut, TensorView,
};
use std::sync::{Arc, Mutex, mpsc};

/// Runs `Identity` on buffers that are host tensors, each with a clone of the counter.
struct Unified(Arc<()>);

type Counted = (Tensor, Arc<()>);

impl Device for Unified {
    fn supports(&self, _: &Node) -> bool {
        true
    }

    fn compile(&self, _: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        Ok(Box::new(Self(Arc::default())))
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self)
    }
}

impl Program for Unified {
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let (x, _) = call.buffer::<Counted>(0)?;
        call.set_output(0, Tensor::from_bytes(x.dtype(), x.shape(), x.as_bytes())?)
    }
}

impl Memory for Unified {
    fn upload(&self, tensor: TensorView<'_>) -> Result<Buffer, BoxError> {
        Ok(Box::<Counted>::new((tensor.to_tensor()?, self.0.clone())))
    }

    fn download(&self, _: &Buffer, _: TensorMut<'_>) -> Result<(), BoxError> {
        Err("its outputs are on the host".into())
    }
}

#[test]
fn a_buffer_that_keeps_the_uploaded_tensor_is_still_freed() {
    let (buffers, mut registry) = (Arc::new(()), Registry::new());
    registry.insert("unified", Unified(buffers.clone()));
    let model = on(chain(&["Identity"]), "unified").build(&registry).unwrap();
    for i in 0..10 {
        assert_eq!(floats(&model.run(with_x(&[i as f32])).unwrap(), "y"), [i as f32]);
    }
    assert_eq!(Arc::strong_count(&buffers), 2);
}

#[test]
fn a_panic_in_one_branch_waits_for_the_other_to_finish_with_the_borrows() {
    /// A payload that panics again, and lets the other branch go on.
    struct Bomb(mpsc::Sender<()>);
    impl Drop for Bomb {
        fn drop(&mut self) {
            self.0.send(()).ok();
            panic!("in a payload's drop");
        }
    }
    let ((started, has_started), (failed, has_failed)) = (mpsc::channel(), mpsc::channel());
    let (has_started, has_failed) = (Mutex::new(has_started), Mutex::new(has_failed));
    let fails = Kernel::new(move |_, _| {
        has_started.lock().unwrap().recv_timeout(PATIENCE)?;
        std::panic::panic_any(Bomb(failed.clone()))
    });
    let lingers = move |_: &[f32]| {
        started.send(()).unwrap();
        has_failed.lock().unwrap().recv_timeout(PATIENCE).unwrap();
    };
    let mut registry = Registry::new();
    registry.insert("a", Kernels::new().op("Neg", fails));
    registry.insert("b", Kernels::new().op("Abs", kernel(|x, _| x.abs(), lingers)));
    let graph = from_x().node("Neg", &["x"], &["p"]).node("Abs", &["x"], &["q"]);
    let graph = graph.output("p", DType::F32).output("q", DType::F32).build().unwrap();
    let model = on(graph, "a,b").build(&registry).unwrap();
    if has_threads() {
        let (x, mut q) = ([-3.0f32], [0.0f32]);
        let request = Request::new().input_view("x", TensorView::new(&[1], &x).unwrap());
        assert_fails(model.run(request.output_buffer("q", &mut q)), &["`a`", "panicked"]);
        assert_eq!(q, [3.0]);
    }
}

#[test]
fn forgetting_a_request_or_its_future_gives_no_stale_result() {
    let model = on(chain(&["Neg"]), "remote").build(&registry().0).unwrap();
    let mut x = vector(&[0.0]);
    for i in 1..20 {
        std::mem::forget(model.submit(Request::new().input("x", &x)));
        std::mem::forget(Request::new().input_view("x", x.view()));
        x.as_mut_slice::<f32>().unwrap()[0] = i as f32;
        assert_eq!(floats(&model.run(Request::new().input("x", &x)).unwrap(), "y"), [-i as f32]);
    }
}

#[test]
fn empty_and_misaligned_memory_is_read_correctly() {
    let model = on(chain(&["Neg", "Abs"]), "host").pin_op("Abs", "remote");
    let model = model.build(&registry().0).unwrap();
    let request = Request::new().input_view("x", TensorView::new::<f32>(&[0], &[]).unwrap());
    let outputs = model.run(request.output_buffer::<f32>("y", &mut [])).unwrap();
    assert_eq!(outputs.shape("y"), Some(&[0][..]));

    for offset in 0..4 {
        let bytes = [&[0; 4][..offset], &2.0f32.to_ne_bytes()].concat();
        let x = Tensor::from_bytes(DType::F32, &[1], &bytes[offset..]).unwrap();
        assert_eq!(floats(&model.run(Request::new().input("x", x)).unwrap(), "y"), [2.0]);
    }
}

#[test]
fn a_tensor_too_large_to_allocate_is_an_error() {
    for dtype in [DType::String, DType::U8, DType::U4] {
        assert_fails(Tensor::zeros(dtype, &[1 << 59]), &["too large"]);
    }
}
