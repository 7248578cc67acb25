//! A device with memory of its own and only f32, which is not thread-safe and checks that it is
//! treated so.

use super::{OPS, apply};
use parallel_graph::{
    BoxError, Buffer, Call, DType, Device, Memory, Node, Program, Subgraph, TensorMut, TensorView,
};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

#[derive(Default)]
pub struct Counts {
    pub uploads: AtomicUsize,
    pub downloads: AtomicUsize,
    pub compiles: AtomicUsize,
    pub runs: AtomicUsize,
    /// Programs and buffers that exist now.
    pub live: AtomicUsize,
    pub dropped: AtomicBool,
    /// Calls that overlapped another, or came after the device was dropped.
    pub violations: AtomicUsize,
    busy: AtomicBool,
}

impl Counts {
    fn call<T>(&self, body: impl FnOnce() -> T) -> T {
        let wrong = self.busy.swap(true, SeqCst) || self.dropped.load(SeqCst);
        self.violations.fetch_add(wrong.into(), SeqCst);
        std::thread::yield_now();
        let result = body();
        self.busy.store(false, SeqCst);
        result
    }
}

#[derive(Default)]
pub struct Remote {
    pub counts: Arc<Counts>,
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.counts.dropped.store(true, SeqCst);
    }
}

struct Handle<T>(T, Arc<Counts>);

fn handle<T>(value: T, counts: &Arc<Counts>) -> Box<Handle<T>> {
    counts.live.fetch_add(1, SeqCst);
    Box::new(Handle(value, counts.clone()))
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        self.1.call(|| self.1.live.fetch_sub(1, SeqCst));
    }
}

impl Device for Remote {
    fn supports(&self, node: &Node) -> bool {
        let f32_only = node.values().all(|value| value.fact().dtype() == Some(DType::F32));
        self.counts.call(|| f32_only && OPS.iter().any(|(name, _)| *name == node.op()))
    }

    fn compile(&self, subgraph: &Subgraph) -> Result<Box<dyn Program>, BoxError> {
        self.counts.compiles.fetch_add(1, SeqCst);
        Ok(self.counts.call(|| handle(subgraph.clone(), &self.counts)))
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self)
    }
}

impl Memory for Remote {
    fn upload(&self, tensor: TensorView<'_>) -> Result<Buffer, BoxError> {
        self.counts.uploads.fetch_add(1, SeqCst);
        let values = tensor.as_slice::<f32>()?;
        Ok(self.counts.call(|| handle(values.to_vec(), &self.counts)))
    }

    fn download(&self, buffer: &Buffer, to: TensorMut<'_>) -> Result<(), BoxError> {
        self.counts.downloads.fetch_add(1, SeqCst);
        let (from, to) = (buffer.downcast_ref::<Handle<Vec<f32>>>().unwrap(), to.into_slice()?);
        self.counts.call(|| to.copy_from_slice(&from.0));
        Ok(())
    }
}

impl Program for Handle<Subgraph> {
    fn run(&self, call: &mut Call<'_>) -> Result<(), BoxError> {
        let Self(subgraph, counts) = self;
        counts.runs.fetch_add(1, SeqCst);
        let mut values = HashMap::new();
        for (index, input) in subgraph.inputs().iter().enumerate() {
            values.insert(input.name(), call.buffer::<Handle<Vec<f32>>>(index)?.0.clone());
        }
        for value in subgraph.constants() {
            values.insert(value.name(), value.constant().unwrap().as_slice()?.to_vec());
        }
        for node in subgraph.nodes() {
            let (_, op) = OPS.into_iter().find(|(name, _)| *name == node.op()).unwrap();
            let operand = |index| &values[node.input(index).unwrap().name()];
            let result = counts.call(|| apply(op, operand(0), operand(node.inputs().len() - 1)));
            values.insert(node.outputs()[0].as_ref().unwrap().name(), result);
        }
        for (index, output) in subgraph.outputs().iter().enumerate() {
            let result = values[output.name()].clone();
            call.set_buffer(index, DType::F32, &[result.len()], handle(result, counts))?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        1 << 20
    }
}
