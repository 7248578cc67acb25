//! The `tract` device: a pure Rust engine, on the threads of our executors.
//!
//! tract's optimiser rewrites some pairs of ops wrongly, and drops arithmetic on constants that are
//! merely close to 0 or 1. So it is never shown more than one node, nor any constant but weights
//! and shapes. A subgraph becomes a [`Routine`] of nodes, which serves every shape. Each node runs
//! as a kernel that tract compiles for the operands' shapes when they first come, and that all
//! nodes of its kind share. A product with a weight matrix has one kernel, symbolic in its rows.

mod allowed;
mod compile;
mod control;
mod engine;
mod flow;
mod movement;
mod op;
mod respell;
mod routine;
mod tensor;
mod weights;

pub(crate) use tensor::zeroed;

use super::ENGINE_DOMAINS;
use crate::error::{Unable, catch};
use crate::{BoxError, Call, Device, Node, Options, Program, Subgraph};
use engine::Engine;
use rayon_core::ThreadPool;
use routine::Routine;
use std::sync::Arc;
use tract_linalg::multithread::{
    Executor, current_threading_mac_threshold, multithread_tract_scope, set_threading_mac_threshold,
};
use tract_onnx::prelude::{IntoArcTensor, IntoTValue, TVec, TractResult};
use tract_onnx::tract_core::tract_data::buffer_cache;

/// The multiplications from which a matrix-vector product is split among threads. tract's default
/// is 32 times this, which leaves most of a small decoder on one thread. The setting is process-wide.
const THREADED_PRODUCT: usize = 1 << 16;

pub(super) struct Tract(Arc<Engine>);

impl Tract {
    pub fn new(options: &Options) -> Result<Self, BoxError> {
        options.allow_only(&[])?;
        set_threading_mac_threshold(current_threading_mac_threshold().min(THREADED_PRODUCT));
        Ok(Self(Arc::default()))
    }
}

impl Device for Tract {
    fn supports(&self, node: &Node) -> bool {
        let declined = |reason: &String| tracing::debug!(?node, reason, "tract declined");
        allowed::check(node).inspect_err(declined).is_ok()
    }

    fn objection(&self, node: &Node) -> Option<String> {
        allowed::check(node).err()
    }

    fn runs_any_shape(&self, _: &Node) -> bool {
        true
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        let routine = on_pool(None, || Routine::of_subgraph(&self.0, subgraph))?;
        Ok(Box::new(Runnable { engine: self.0.clone(), routine }))
    }

    fn is_thread_safe(&self) -> bool {
        true
    }

    fn is_deterministic(&self, node: &Node) -> bool {
        crate::node::is_deterministic(&node.proto, &ENGINE_DOMAINS)
    }
}

struct Runnable {
    engine: Arc<Engine>,
    routine: Routine,
}

impl Program for Runnable {
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let mut inputs = TVec::new();
        for index in 0..call.inputs.len() {
            let shared = tensor::share(&call.input(index)?, &mut call.copied).map_err(unable)?;
            inputs.push(shared.into_tvalue());
        }
        let outputs = on_pool(parallel::rayon_pool(), || self.routine.run(&self.engine, inputs))?;
        for (index, output) in outputs.into_iter().enumerate() {
            call.set_output(index, tensor::adopt(output.into_arc_tensor())?)?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.routine.bytes
    }

    fn shared_blocks(&self) -> Vec<(usize, usize)> {
        self.routine.shared.clone()
    }
}

/// Runs tract on a pool, or on this thread alone. Compiling takes none: it may happen outside any
/// executor, where the pool is not the model's manager's to stop.
fn on_pool<T: Send>(
    pool: Option<Arc<ThreadPool>>,
    work: impl FnOnce() -> TractResult<T> + Send,
) -> Result<T, BoxError> {
    // Caught in here, since tract restores its thread's executor only on a normal return.
    let work = || buffer_cache::scope(|| catch(|| work().map_err(unable)));
    match pool.filter(|pool| pool.current_num_threads() > 1) {
        Some(pool) => {
            pool.install(|| multithread_tract_scope(Executor::MultiThread(pool.clone()), work))
        }
        None => multithread_tract_scope(Executor::SingleThread, work),
    }
}

/// With the whole chain of causes, in one line.
fn unable(error: tract_onnx::prelude::TractError) -> BoxError {
    let value = error.downcast_ref::<routine::Culprit>().and_then(|culprit| culprit.value);
    Box::new(Unable { value, cause: format!("{error:#}").into() })
}
