//! Steps a language model whose key-value cache is among its inputs and outputs.

use parallel_graph::{BoxError, Dim, Graph, Input, Model, Outputs, Request, Tensor};

/// One sequence being decoded.
pub struct Decoder {
    /// Each `past…` input, the `present…` output that feeds it, and its current value.
    cache: Vec<(String, String, Tensor)>,
    has_positions: bool,
    len: usize,
}

/// A cache of no tokens: the first axis is the batch, and the other that varies is the tokens.
fn empty(input: &Input) -> Result<Tensor, BoxError> {
    let axes = input.shape().ok_or_else(|| format!("input `{}` has no shape", input.name()))?;
    let len = |(axis, dim): (usize, &Dim)| match dim {
        Dim::Fixed(len) => *len,
        _ => usize::from(axis == 0),
    };
    Ok(Tensor::zeros(input.dtype(), &Vec::from_iter(axes.iter().enumerate().map(len)))?)
}

impl Decoder {
    pub fn new(graph: &Graph) -> Result<Self, BoxError> {
        let past = Vec::from_iter(graph.inputs().iter().filter(|x| x.name().starts_with("past")));
        let present = Vec::from_iter(graph.outputs().filter(|name| name.starts_with("present")));
        if past.is_empty() || past.len() != present.len() || !graph.outputs().any(|y| y == "logits")
        {
            return Err(
                "the model is not a decoder with `past…` inputs, as many `present…` outputs \
                        and `logits`"
                    .into(),
            );
        }
        let entry = |(x, y): (&Input, &str)| Ok((x.name().into(), y.into(), empty(x)?));
        Ok(Self {
            cache: past.into_iter().zip(present).map(entry).collect::<Result<_, BoxError>>()?,
            has_positions: graph.inputs().iter().any(|input| input.name() == "position_ids"),
            len: 0,
        })
    }

    /// The inputs that feed these tokens, by name. The cache's tensors are shared, not copied.
    pub fn inputs(&self, tokens: &[i64]) -> Result<Vec<(&str, Tensor)>, BoxError> {
        let (row, total) = (|x: &[i64]| Tensor::new(&[1, x.len()], x), self.len + tokens.len());
        let mut inputs =
            vec![("input_ids", row(tokens)?), ("attention_mask", row(&vec![1; total])?)];
        if self.has_positions {
            inputs.push(("position_ids", row(&Vec::from_iter(self.len as i64..total as i64))?));
        }
        inputs.extend(self.cache.iter().map(|(name, _, tensor)| (&**name, tensor.clone())));
        Ok(inputs)
    }

    /// Feeds tokens, and keeps the longer cache for the next step.
    pub fn step(&mut self, model: &Model, tokens: &[i64]) -> Result<Outputs, BoxError> {
        let inputs = self.inputs(tokens)?.into_iter();
        let outputs =
            model.run(inputs.fold(Request::new(), |all, (name, x)| all.input(name, x)))?;
        self.cache.iter_mut().for_each(|(_, name, tensor)| *tensor = outputs[&**name].clone());
        self.len += tokens.len();
        Ok(outputs)
    }
}

/// The likeliest token after the last position.
pub fn likeliest(logits: &Tensor) -> Result<i64, BoxError> {
    let vocabulary = logits.shape().last().copied().unwrap_or(1).max(1);
    let last = logits.as_slice::<f32>()?.rchunks(vocabulary).next().unwrap_or_default();
    let best = last.iter().zip(0..).max_by(|a, b| a.0.total_cmp(b.0));
    Ok(best.ok_or("the model gave no logits")?.1)
}
