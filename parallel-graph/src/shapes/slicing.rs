//! What `Slice` and `Shape` take from an axis.

use super::rules::{axes, operand_or_attribute};
use crate::Node;

/// The axes that a `Shape` node reports.
pub(super) fn measured<'a>(node: &Node, x: &'a [usize]) -> &'a [usize] {
    let (start, end) = (node.int("start").unwrap_or(0), node.int("end").unwrap_or(i64::MAX));
    let stride = Stride::new(x.len(), start, end, 1);
    &x[stride.start as usize..][..stride.len]
}

/// What a slice takes from one axis.
#[derive(Clone)]
pub(crate) struct Stride {
    pub start: i64,
    pub step: i64,
    pub len: usize,
}

impl Stride {
    fn new(len: usize, start: i64, end: i64, step: i64) -> Self {
        let (len, back) = (len as i64, i64::from(step < 0));
        let wrap = |index: i64| if index < 0 { index + len } else { index };
        let start = wrap(start).max(0).min(len - back);
        let end = wrap(end).max(-back).min(len - back);
        let span = ((end - start) * step.signum()).max(0).unsigned_abs();
        Self { start, step, len: span.div_ceil(step.unsigned_abs()) as usize }
    }
}

pub(crate) fn slice(node: &Node, x: &[usize]) -> Option<Vec<Stride>> {
    let starts = operand_or_attribute(node, 1, "starts")??;
    let ends = operand_or_attribute(node, 2, "ends")??;
    let listed = operand_or_attribute(node, 3, "axes")?;
    let listed = listed.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = operand_or_attribute(node, 4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    let mut strides: Vec<_> = x.iter().map(|&len| Stride { start: 0, step: 1, len }).collect();
    for (i, axis) in axes(&listed, x.len())?.into_iter().enumerate() {
        let (start, end, step) = (*starts.get(i)?, *ends.get(i)?, *steps.get(i)?);
        // Engines read the largest integer as "to the end" when stepping back too; ONNX does not.
        if step == 0 || step < 0 && end >= i64::from(i32::MAX) {
            return None;
        }
        strides[axis] = Stride::new(x[axis], start, end, step);
    }
    Some(strides)
}
