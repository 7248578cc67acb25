//! The shape rules of the recurrent ops, `STFT` and `Einsum`.

use super::rules::{constant_ints, dim, shape};
use crate::Node;
use crate::tensor::Shape;

/// Every step's state, then the last state, twice for an `LSTM`'s two.
pub(super) fn recurrent(node: &Node) -> Option<Vec<Shape>> {
    let (&[a, b, _], &[directions, _, _]) = (shape(node, 0)?, shape(node, 1)?) else { return None };
    let hidden = dim(node.int("hidden_size")?)?;
    let (all, last): (Shape, Shape) = match node.int("layout").unwrap_or(0) {
        0 => (Shape::from([a, directions, b, hidden]), Shape::from([directions, b, hidden])),
        _ => (Shape::from([a, b, directions, hidden]), Shape::from([a, directions, hidden])),
    };
    Some(vec![all, last.clone(), last])
}

/// The frames of a signal, each with its frequencies as complex numbers.
pub(super) fn stft(node: &Node) -> Option<Shape> {
    let (&[batch, len], _) = shape(node, 0)?.split_first_chunk()?;
    let scalar = |index| dim(*constant_ints(node, index)?.first()?);
    let frame = if node.input(3).is_some() { scalar(3)? } else { *shape(node, 2)?.first()? };
    let bins = if node.int("onesided") == Some(0) { frame } else { frame / 2 + 1 };
    Some(Shape::from([batch, len.checked_sub(frame)?.checked_div(scalar(1)?)? + 1, bins, 2]))
}

/// For an equation that spells out its result and has no ellipsis.
pub(super) fn einsum(node: &Node) -> Option<Shape> {
    let equation = node.string("equation").filter(|text| !text.contains('.'))?.replace(' ', "");
    let (terms, result) = equation.split_once("->")?;
    let mut lens = Vec::new();
    for (index, term) in terms.split(',').enumerate() {
        lens.extend(term.chars().zip(shape(node, index)?.iter().copied()));
    }
    let len = |label| {
        lens.iter().filter(|axis| axis.0 == label).map(|axis| axis.1).max_by_key(|&len| len != 1)
    };
    result.chars().map(len).collect()
}
