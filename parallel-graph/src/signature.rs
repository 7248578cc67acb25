//! What a plan is made for: the inputs' types and shapes, the values that decide shapes, and the
//! outputs wanted.

use crate::error::list;
use crate::graph::{Topology, ValueId};
use crate::shapes::MAX_FOLDED;
use crate::{DType, Dim, Error, Fact, Input, TensorView, Value};
use smallvec::SmallVec;

pub(crate) type Key = SmallVec<u8, 256>;

pub(crate) struct Signature<'a> {
    pub graph: &'a Topology,
    /// In the order of the graph's inputs; `None` where the request supplies none.
    pub inputs: SmallVec<Option<TensorView<'a>>, 4>,
    pub outputs: &'a [ValueId],
}

pub(crate) fn can_key_by_value(view: &TensorView<'_>) -> bool {
    view.shape().iter().product::<usize>() <= MAX_FOLDED && view.dtype() != DType::String
}

fn is_keyed_by_value(input: &Input, view: &TensorView<'_>) -> bool {
    input.decides_shapes && can_key_by_value(view)
}

fn extend_with_list(key: &mut Key, numbers: &[usize]) {
    key.extend(numbers.len().to_ne_bytes());
    key.extend(bytemuck::cast_slice::<_, u8>(numbers));
}

/// A key is the signature itself, not a hash. Each part's length is written before it or follows
/// from what is, so a key reads back in only one way and no two signatures share one.
pub(crate) fn extend_key(
    key: &mut Key,
    dtype: DType,
    shape: &[usize],
    value: Option<&TensorView<'_>>,
) {
    key.extend([dtype as u8, value.is_some().into()]);
    extend_with_list(key, shape);
    key.extend(value.map_or(&[][..], TensorView::as_bytes));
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

    /// The key of the plan for all shapes. It starts with a length that no list has.
    pub fn general_key(&self) -> Key {
        let mut key = Key::from(usize::MAX.to_ne_bytes());
        extend_with_list(&mut key, self.outputs);
        key.extend(self.inputs.iter().map(|view| u8::from(view.is_some())));
        key
    }

    /// Checks the inputs against the model. Only a signature that has passed gets a specialised
    /// plan, so a hit on one needs no check.
    pub fn check(&self) -> Result<(), Error> {
        let fits = |input: &Input, view: &TensorView<'_>| {
            let allows = |(dim, len): (&Dim, &usize)| !matches!(dim, Dim::Fixed(n) if n != len);
            view.dtype() == input.dtype
                && input.shape().is_none_or(|dims| {
                    dims.len() == view.shape().len() && dims.iter().zip(view.shape()).all(allows)
                })
        };
        for (input, view) in self.graph.inputs.iter().zip(&self.inputs) {
            if !view.as_ref().map_or(input.has_default, |view| fits(input, view)) {
                return Err(Error::Input {
                    name: input.name().into(),
                    expected: input.to_string(),
                    got: view.as_ref().map_or("nothing".into(), |view| format!("{view:?}")),
                });
            }
        }
        Ok(())
    }

    fn supplied(&self) -> impl Iterator<Item = (&Input, &TensorView<'_>)> {
        let all = self.graph.inputs.iter().zip(&self.inputs);
        all.filter_map(|(input, view)| Some((input, view.as_ref()?)))
    }

    /// Whether axes of one name are equally long. Exporters do give one name to unrelated axes.
    pub fn names_agree(&self) -> bool {
        let mut lengths = foldhash::HashMap::default();
        let mut axes = (self.supplied())
            .flat_map(|(input, view)| input.shape().unwrap_or_default().iter().zip(view.shape()));
        axes.all(|(dim, len)| match dim {
            Dim::Named(name) => *lengths.entry(name).or_insert(len) == len,
            _ => true,
        })
    }

    /// The supplied inputs, as a specialised plan knows them.
    pub fn inputs(&self) -> Result<Vec<Value>, Error> {
        let value = |(input, view): (&Input, &TensorView<'_>)| {
            let constant = is_keyed_by_value(input, view).then(|| view.to_tensor()).transpose()?;
            let fact = Fact::exact(view.dtype(), view.shape());
            Ok(Value::new(input.id, input.name.clone(), fact, constant))
        };
        self.supplied().map(value).collect()
    }

    /// The supplied inputs, as the general plan knows them. `None` if they have one signature only.
    pub fn general_inputs(&self) -> Option<Vec<Value>> {
        let value = |(input, view): (&Input, &TensorView<'_>)| {
            let fact = Fact::new(Some(input.dtype), input.is_fixed().then_some(view.shape()));
            let axes = input.shape().map(Into::into);
            Value { axes, ..Value::new(input.id, input.name.clone(), fact, None) }
        };
        let varies = self.supplied().any(|(input, _)| input.varies());
        varies.then(|| self.supplied().map(value).collect())
    }
}

impl Input {
    fn is_fixed(&self) -> bool {
        self.shape().is_some_and(|dims| dims.iter().all(|dim| matches!(dim, Dim::Fixed(_))))
    }

    /// Whether it can give a model several signatures.
    pub(crate) fn varies(&self) -> bool {
        !self.is_fixed() || self.decides_shapes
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
