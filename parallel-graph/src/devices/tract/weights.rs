//! Lets plans share their packed weights.
//!
//! tract repacks each matrix for its kernels whenever it optimises a model, and for most shapes the
//! result is the same. Without this, each plan would hold a copy of its own.

use crate::sync::lock;
use foldhash::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use tract_linalg::mmm::{EagerPackedInput, PackedExoticFact};
use tract_linalg::pack::PackedFormat;
use tract_onnx::prelude::*;
use tract_onnx::tract_core::ops::konst::Const;
use tract_onnx::tract_core::ops::matmul::optimized::{MatMulOperand, OptMatMul, ProtoFusedSpec};

/// About what an optimised node takes, apart from its constants.
const NODE_BYTES: usize = 2048;

/// The name of a matrix's node, and its size and packing.
type Key = (String, PackedExoticFact);

/// The packed matrices of the live plans.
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
        lock(&self.0).retain(|_, known| {
            known.retain(|packed| packed.strong_count() > 0);
            !known.is_empty()
        });
        let originals: HashSet<_> = originals.iter().map(Arc::as_ptr).collect();
        let mut footprint = Footprint { own: model.nodes.len() * NODE_BYTES, ..Default::default() };
        for node in &mut model.nodes {
            if node.op_as::<Const>().is_some_and(|c| !originals.contains(&Arc::as_ptr(c.val()))) {
                footprint.own += usize::try_from(node.outputs[0].fact.mem_size().to_i64()?)?;
            }
            let name = node.name.clone();
            let steps = node.op_as_mut::<OptMatMul>().into_iter().flat_map(|op| &mut op.micro_ops);
            for matrix in steps.flat_map(packed_operands).flatten() {
                self.intern(&name, matrix);
                footprint.shared.push((Arc::as_ptr(&matrix.packed).addr(), matrix.packed.len()));
            }
        }
        Ok(footprint)
    }

    fn intern(&self, name: &str, matrix: &mut EagerPackedInput) {
        let Some(format) = matrix.fact.format.downcast_ref::<PackedFormat>() else {
            return;
        };
        // Each panel ends in padding that tract never fills.
        let filled = matrix.fact.k * format.r * format.dt.size_of();
        let same = |known: &Arc<Blob>| {
            let [a, b] = [known, &matrix.packed].map(|blob| blob.chunks(matrix.panel_bytes.max(1)));
            a.zip(b).all(|(a, b)| a[..filled] == b[..filled])
        };
        let key = (name.to_string(), matrix.fact.clone());
        let known = lock(&self.0).get(&key).cloned().unwrap_or_default();
        match known.iter().filter_map(Weak::upgrade).find(same) {
            Some(equal) => matrix.packed = equal,
            None => lock(&self.0).entry(key).or_default().push(Arc::downgrade(&matrix.packed)),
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
