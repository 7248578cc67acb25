//! What a plan is made for: the inputs' types and shapes, the values that decide shapes, and the
//! outputs wanted.

use crate::error::list;
use crate::graph::{Topology, ValueId};
use crate::shapes::MAX_FOLDED;
use crate::{DType, Dim, Error, Fact, Input, TensorView, Value};
use smallvec::SmallVec;

pub(crate) type Key = SmallVec<[u8; 256]>;

pub(crate) struct Signature<'a> {
    pub graph: &'a Topology,
    /// In the order of the graph's inputs; `None` where the request supplies none.
    pub inputs: SmallVec<[Option<TensorView<'a>>; 4]>,
    pub outputs: &'a [ValueId],
}

pub(crate) fn can_key_by_value(view: &TensorView<'_>) -> bool {
    view.shape().iter().product::<usize>() <= MAX_FOLDED && view.dtype() != DType::String
}

fn is_keyed_by_value(input: &Input, view: &TensorView<'_>) -> bool {
    input.decides_shapes && can_key_by_value(view)
}

fn extend_with_list(key: &mut Key, numbers: &[usize]) {
    key.extend_from_slice(&numbers.len().to_ne_bytes());
    key.extend_from_slice(bytemuck::cast_slice(numbers));
}

/// A key is the signature itself, not a hash. Each part's length is written before it or follows
/// from what is, so a key reads back in only one way and no two signatures share one.
pub(crate) fn extend_key(
    key: &mut Key,
    dtype: DType,
    shape: &[usize],
    value: Option<&TensorView<'_>>,
) {
    key.extend_from_slice(&[dtype as u8, value.is_some().into()]);
    extend_with_list(key, shape);
    key.extend_from_slice(value.map_or(&[], TensorView::as_bytes));
}

impl Signature<'_> {
    pub fn key(&self) -> Key {
        let mut key = Key::new();
        extend_with_list(&mut key, self.outputs);
        for (input, view) in self.graph.inputs.iter().zip(&self.inputs) {
            let value = view.as_ref().filter(|view| is_keyed_by_value(input, view));
            match view {
                Some(view) => extend_key(&mut key, view.dtype(), view.shape(), value),
                // No type has this code.
                None => key.push(0),
            }
        }
        key
    }

    /// The supplied inputs, checked against the model. Only a signature that has passed gets a
    /// plan, so a cache hit needs no check.
    pub fn checked_inputs(&self) -> Result<Vec<Value>, Error> {
        let mut lengths = foldhash::HashMap::default();
        let mut values = Vec::new();
        for (input, view) in self.graph.inputs.iter().zip(&self.inputs) {
            let wrong = |detail: String| Error::Input {
                name: input.name().into(),
                expected: format!("{input}{detail}"),
                got: view.as_ref().map_or("nothing".into(), |view| format!("{view:?}")),
            };
            let view = match view {
                Some(view) => view,
                None if input.has_default => continue,
                None => return Err(wrong(String::new())),
            };
            let rank_fits = input.shape().is_none_or(|dims| dims.len() == view.shape().len());
            if view.dtype() != input.dtype || !rank_fits {
                return Err(wrong(String::new()));
            }
            for (dim, &len) in input.shape().unwrap_or_default().iter().zip(view.shape()) {
                match dim {
                    Dim::Fixed(fixed) if *fixed != len => return Err(wrong(String::new())),
                    Dim::Named(name) => {
                        let (first, by) = *lengths.entry(name).or_insert((len, input.name()));
                        if first != len {
                            return Err(wrong(format!(" with {name} = {first} as in `{by}`")));
                        }
                    }
                    _ => {}
                }
            }
            values.push(Value {
                id: input.id,
                name: input.name.clone(),
                fact: Fact::exact(view.dtype(), view.shape()),
                constant: is_keyed_by_value(input, view).then(|| view.to_tensor()).transpose()?,
            });
        }
        Ok(values)
    }
}

impl Topology {
    pub fn input_position(&self, name: &str) -> Result<usize, Error> {
        let position = self.inputs.iter().position(|input| input.name() == name);
        position.ok_or_else(|| {
            let known = list(self.inputs.iter().filter(|i| !i.has_default).map(Input::name));
            Error::Name(format!("the model has no input `{name}`; it takes {known}"))
        })
    }
}
