//! Lets plans and kernels share what is made from weights.
//!
//! tract repacks each matrix for its kernels whenever it compiles a node, and for most shapes the
//! result is the same. Without this, each kernel would hold a copy of its own.

use super::op::Op;
use crate::sync::lock;
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, Weak};
use tract_linalg::mmm::{EagerPackedInput, PackedExoticFact};
use tract_linalg::pack::PackedFormat;
use tract_onnx::prelude::{Blob, Tensor, TractResult, TypedModel};
use tract_onnx::tract_core::ops::konst::Const;
use tract_onnx::tract_core::ops::matmul::optimized::{MatMulOperand, OptMatMul, ProtoFusedSpec};

/// About what an optimised node takes, apart from its constants.
const NODE_BYTES: usize = 2048;

/// What is made from an op and its constant operands, for as long as some plan has it.
pub(super) struct Shared<T>(Mutex<HashMap<Vec<u8>, Weak<T>>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shared<T> {
    pub fn get_or_try(
        &self,
        op: &Op,
        constants: &[Option<crate::Tensor>],
        make: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<T>> {
        let version =
            |c: &Option<crate::Tensor>| c.as_ref().map_or(0, |c| c.version().number() + 1);
        let mut key = op.kind.clone();
        key.extend(constants.iter().map(version).flat_map(u64::to_ne_bytes));
        if let Some(known) = lock(&self.0).get(&key).and_then(Weak::upgrade) {
            return Some(known);
        }
        let made = Arc::new(make()?);
        let mut all = lock(&self.0);
        if all.len() == all.capacity() {
            all.retain(|_, known| known.strong_count() > 0);
        }
        all.insert(key, Arc::downgrade(&made));
        Some(made)
    }
}

/// A hash of the start of a matrix, and its size and packing.
type Key = (u64, PackedExoticFact);

/// The packed matrices of the live kernels.
#[derive(Default)]
pub(super) struct Weights(Mutex<HashMap<Key, Vec<Weak<Blob>>>>);

/// The memory of a model, beyond the weights that the graph holds anyway.
#[derive(Default)]
pub(super) struct Footprint {
    pub own: usize,
    /// The address and size of each packed matrix.
    pub shared: Vec<(usize, usize)>,
}

impl Weights {
    /// Swaps each packed matrix for an equal one that already exists.
    pub fn share(
        &self,
        model: &mut TypedModel,
        originals: &[Arc<Tensor>],
    ) -> TractResult<Footprint> {
        let originals: HashSet<_> = originals.iter().map(Arc::as_ptr).collect();
        let mut footprint = Footprint { own: model.nodes.len() * NODE_BYTES, ..Default::default() };
        for node in &mut model.nodes {
            if node.op_as::<Const>().is_some_and(|c| !originals.contains(&Arc::as_ptr(c.val()))) {
                footprint.own += usize::try_from(node.outputs[0].fact.mem_size().to_i64()?)?;
            }
            let steps = node.op_as_mut::<OptMatMul>().into_iter().flat_map(|op| &mut op.micro_ops);
            for matrix in steps.flat_map(packed_operands).flatten() {
                self.intern(matrix);
                footprint.shared.push((Arc::as_ptr(&matrix.packed).addr(), matrix.packed.len()));
            }
        }
        Ok(footprint)
    }

    fn intern(&self, matrix: &mut EagerPackedInput) {
        let Some(format) = matrix.fact.format.downcast_ref::<PackedFormat>() else {
            return;
        };
        // Each panel ends in padding that tract never fills.
        let filled = matrix.fact.k * format.r * format.dt.size_of();
        let same = |known: &Arc<Blob>| {
            let [a, b] = [known, &matrix.packed].map(|blob| blob.chunks(matrix.panel_bytes.max(1)));
            a.zip(b).all(|(a, b)| a[..filled] == b[..filled])
        };
        let start = &matrix.packed[..filled.min(matrix.packed.len())];
        let key = (FixedState::default().hash_one(start), matrix.fact.clone());
        let mut all = lock(&self.0);
        if all.len() == all.capacity() {
            all.retain(|_, known| known.iter().any(|packed| packed.strong_count() > 0));
        }
        let known = all.entry(key).or_default();
        known.retain(|packed| packed.strong_count() > 0);
        match known.iter().filter_map(Weak::upgrade).find(same) {
            Some(equal) => matrix.packed = equal,
            None => known.push(Arc::downgrade(&matrix.packed)),
        }
    }
}

fn packed_operands(step: &mut ProtoFusedSpec) -> [Option<&mut EagerPackedInput>; 2] {
    let ProtoFusedSpec::AddMatMul { a, b, .. } = step else {
        return [None, None];
    };
    [a, b].map(|operand| match operand {
        MatMulOperand::Const(value) => value.downcast_mut(),
        MatMulOperand::Input(_) => None,
    })
}
