//! Runs one op, on a kernel that is compiled when its shapes first come.

use super::flow::{Operands, Results};
use super::op::{Key, Op};
use super::tensor::reshape;
use super::weights::{Shared, Weights};
use super::{allowed, compile, movement, respell};
use crate::sync::lock;
use crate::{Attribute, Tensor};
use foldhash::HashMap;
use std::sync::{Arc, Mutex};
use tract_onnx::prelude::{TValue, TractResult, tvec};
use tract_onnx::tract_core::internal::{TractErrorContext, ensure, format_err};

/// About how many kernels the device keeps, and how many a node with weights does.
const MAX_KERNELS: usize = 8192;
const MAX_WEIGHTED_KERNELS: usize = 64;

/// An op compiled for its operands' types and shapes.
pub(super) struct Kernel {
    pub run: Box<dyn Fn(Operands) -> TractResult<Results> + Send + Sync>,
    /// The memory that it holds, and the address and size of each packed matrix beyond that.
    pub bytes: usize,
    pub shared: Vec<(usize, usize)>,
}

impl Kernel {
    pub fn new(run: impl Fn(Operands) -> TractResult<Results> + Send + Sync + 'static) -> Self {
        Self { run: Box::new(run), bytes: 0, shared: Vec::new() }
    }
}

/// The kernels used lately, in two generations, so that a miss costs no search for a victim.
#[derive(Default)]
pub(super) struct Kernels(Mutex<[Generation; 2]>);

type Generation = HashMap<Box<[u8]>, Arc<Kernel>>;

impl Kernels {
    fn get(&self, key: &Key) -> Option<Arc<Kernel>> {
        let [young, old] = &mut *lock(&self.0);
        young.get(&key[..]).cloned().or_else(|| {
            let (key, kernel) = old.remove_entry(&key[..])?;
            Some(young.entry(key).or_insert(kernel).clone())
        })
    }

    fn insert(&self, key: &Key, kernel: Arc<Kernel>, capacity: usize) {
        let [young, old] = &mut *lock(&self.0);
        if young.len() >= capacity / 2 {
            *old = std::mem::take(young);
        }
        young.insert(key[..].into(), kernel);
    }

    pub fn all(&self) -> Vec<Arc<Kernel>> {
        lock(&self.0).iter().flat_map(HashMap::values).cloned().collect()
    }
}

/// What the programs of one device share.
pub(super) struct Engine {
    pub onnx: tract_onnx::Onnx,
    pub packed: Weights,
    /// The kernels of the nodes with weights, and the results of the nodes of constants.
    pub weighted: Shared<Kernels>,
    pub folded: Shared<Vec<Tensor>>,
    kernels: Kernels,
}

impl Default for Engine {
    fn default() -> Self {
        let (packed, weighted, folded, kernels) = Default::default();
        Self { onnx: tract_onnx::onnx(), packed, weighted, folded, kernels }
    }
}

impl Engine {
    /// Computes an op as ONNX defines it.
    pub fn apply(&self, op: &Op, operands: Operands) -> TractResult<Results> {
        respell::find(op).unwrap_or(Self::direct)(self, op, operands)
    }

    /// Applies a standard op with one result.
    pub fn call<const A: usize, const N: usize>(
        &self,
        op: &str,
        attributes: [(&str, Attribute); A],
        operands: [TValue; N],
    ) -> TractResult<TValue> {
        let op = Op::primitive(op, attributes);
        Ok(self.apply(&op, operands.into_iter().map(Some).collect())?.remove(0))
    }

    /// Computes an op as tract does.
    pub fn direct(&self, op: &Op, mut operands: Operands) -> TractResult<Results> {
        let is_matrix = |x: &&mut TValue| x.len() > 0 && x.shape().last().copied() == op.row_len();
        let x = operands.first_mut().and_then(Option::as_mut);
        let Some(x) = x.filter(|x| op.kernels.is_some() && x.rank() > 0).filter(is_matrix) else {
            return (self.kernel(op, &operands, false)?.run)(operands);
        };
        let mut shape = crate::tensor::Shape::from(x.shape());
        let row = shape.pop().context("a matrix has axes")?;
        let rows = [shape.iter().product(), row];
        operands[0] = operands[0].take().map(|x| reshape(x, &rows)).transpose()?;
        let product = (self.kernel(op, &operands, true)?.run)(operands)?.remove(0);
        shape.extend(product.shape().last().copied());
        Ok(tvec![reshape(product, &shape)?])
    }

    fn kernel(&self, op: &Op, operands: &Operands, any_rows: bool) -> TractResult<Arc<Kernel>> {
        let (kernels, capacity) = match &op.kernels {
            Some(own) => (&**own, MAX_WEIGHTED_KERNELS),
            None => (&self.kernels, MAX_KERNELS),
        };
        let key = op.key(operands, any_rows);
        if let Some(kernel) = kernels.get(&key) {
            return Ok(kernel);
        }
        let node = op.specialise(operands)?;
        let fits = !crate::shapes::must_have_shapes(&node)
            || node.writes().all(|value| value.fact.shape.is_some());
        ensure!(fits, "it cannot combine {}", node.operands());
        allowed::check_shapes(&node).map_err(|reason| format_err!(reason))?;
        let kernel = Arc::new(match movement::kernel(&node)? {
            Some(kernel) => kernel,
            None => compile::kernel(self, node, any_rows)?,
        });
        // No plan would account for a large kernel in the device's cache. A seed never recurs.
        let is_small = kernel.bytes <= compile::SMALL_KERNEL_BYTES;
        if (is_small || op.kernels.is_some()) && op.node.proto.attribute("seed").is_none() {
            kernels.insert(&key, kernel.clone(), capacity);
        }
        Ok(kernel)
    }
}
