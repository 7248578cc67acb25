//! Grows a random model node by node. ONNX Runtime tries each, so a recipe may often be invalid.

use crate::case::{Case, Node, is_float, tensor};
use crate::recipes::{HALF_RECIPES, RECIPES};
use crate::reference::Reference;
use fastrand::Rng;
use parallel_graph::{Attribute, DType, Tensor};
use std::ops::RangeInclusive;

/// No value has more elements than this.
const MAX_LEN: usize = 20_000;

/// What engines and optimisers tend to treat apart.
const SPECIAL: [f64; 12] = [
    f64::NAN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    0.0,
    -0.0,
    1.0,
    -1.0,
    100.0,
    -100.0,
    0.5,
    2.5,
    1e4,
];
const UNIFORM: [f64; 8] = [0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 1e-8, 1.0 + 1e-7];

#[derive(Clone)]
pub struct Value {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Value {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }
}

pub struct Generator {
    pub rng: Rng,
    pub opset: i64,
    /// The float type of most values.
    pub float: DType,
    special: bool,
    case: Case,
    /// The values that nodes may read.
    live: Vec<Value>,
    node: Node,
}

pub fn generate(reference: &Reference, seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let opset = rng.choice([7, 9, 10, 11, 12, 13, 14, 16, 17, 17, 18, 19, 20, 21, 23, 24, 25, 28]);
    let (opset, half) = (opset.unwrap(), rng.u8(..25) == 0);
    let float = if half { DType::F16 } else { DType::F32 };
    let (special, len) = (reference.special && !half && rng.u8(..3) == 0, rng.usize(2..=7));
    let (case, node) = (Case { opset, ..Default::default() }, blank());
    let mut g = Generator { rng, opset, float, special, case, live: Vec::new(), node };
    for _ in 0..10 * len {
        let recipes = if half { HALF_RECIPES } else { RECIPES };
        let (case, live) = (g.case.clone(), g.live.clone());
        g.node = blank();
        g.pick(recipes)(&mut g);
        if g.commit(reference).is_none() {
            (g.case, g.live) = (case, live);
        }
        if g.case.nodes.len() >= len {
            break;
        }
    }
    g.case
}

fn blank() -> Node {
    let (inputs, attributes, captures) = Default::default();
    Node { op: "", inputs, outputs: vec!["?".into()], attributes, captures }
}

impl Generator {
    fn commit(&mut self, reference: &Reference) -> Option<()> {
        let mut node = Some(self.node.clone()).filter(|node| !node.op.is_empty())?;
        while node.inputs.pop_if(|name| name.is_empty()).is_some() {}
        let first = self.case.values.len();
        let wanted = node.outputs.iter_mut().filter(|name| !name.is_empty());
        wanted.zip(first..).for_each(|(name, number)| *name = format!("v{number}"));
        let results = reference.evaluate(self.opset, &node, &self.case.values)?;
        for (name, result) in node.writes().zip(results) {
            let (dtype, shape) = (result.dtype(), result.shape().to_vec());
            let len: usize = shape.iter().product();
            (len <= MAX_LEN && shape.len() <= 6).then_some(())?;
            // The values of a random op cannot be compared, so nothing may follow from them.
            if !crate::judge::is_random(&node) {
                self.live.push(Value { name: name.clone(), dtype, shape });
            }
            self.case.values.insert(name.clone(), result);
        }
        let is_read = |name: &String| node.reads().any(|read| read == name);
        let is_used = |name: &String, nodes: &[Node]| {
            is_read(name) || nodes.iter().flat_map(Node::reads).any(|read| read == name)
        };
        let Case { inputs, constants, nodes, .. } = &mut self.case;
        inputs.iter().chain(&*constants).all(|name| is_used(name, nodes)).then_some(())?;
        nodes.push(node);
        Some(())
    }

    // Choices.

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())].clone()
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    pub fn int(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.rng.i64(range)
    }

    pub fn len(&mut self, range: RangeInclusive<usize>) -> usize {
        self.rng.usize(range)
    }

    /// The axis, counted from the end half of the time where the opset allows that.
    pub fn signed(&mut self, axis: usize, rank: usize) -> i64 {
        axis as i64 - if self.opset >= 11 && self.rng.bool() { rank as i64 } else { 0 }
    }

    /// An axis and its spelling.
    pub fn axis(&mut self, rank: usize) -> (usize, i64) {
        let axis = self.rng.usize(..rank);
        (axis, self.signed(axis, rank))
    }

    pub fn shuffled(&mut self, rank: usize) -> Vec<usize> {
        let mut axes = Vec::from_iter(0..rank);
        self.rng.shuffle(&mut axes);
        axes
    }

    /// At least one axis, in any order.
    pub fn axes(&mut self, rank: usize) -> Vec<i64> {
        let (axes, count) = (self.shuffled(rank), self.len(1..=rank));
        axes[..count].iter().map(|&axis| self.signed(axis, rank)).collect()
    }

    pub fn shape(&mut self, rank: usize) -> Vec<usize> {
        let mut shape =
            Vec::from_iter((0..rank).map(|_| self.pick(&[1, 1, 2, 2, 3, 3, 4, 5, 6, 8])));
        // Vectorised kernels begin at some length, and a few tensors are empty.
        if rank > 0 && self.one_in(4) {
            let axis = self.rng.usize(..rank);
            shape[axis] = self.pick(&[0, 16, 17, 32, 33, 40, 64, 70]);
        }
        shape
    }

    /// A shape that broadcasts to this one.
    pub fn narrower(&mut self, shape: &[usize]) -> Vec<usize> {
        let skipped = if self.rng.bool() { 0 } else { self.len(0..=shape.len()) };
        let keep = self.pick(&[0.0, 0.5, 0.5, 1.0]);
        shape[skipped..].iter().map(|&len| if self.rng.f32() < keep { len } else { 1 }).collect()
    }

    // Tensors.

    pub fn data(&mut self, dtype: DType, shape: &[usize]) -> Tensor {
        let uniform = self.one_in(8).then(|| self.pick(&UNIFORM));
        let (special, whole) = (self.special && self.rng.bool(), self.one_in(5));
        let number = |_| match dtype {
            DType::Bool => self.rng.bool().into(),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => self.int(0..=9) as f64,
            _ if !is_float(dtype) => self.int(-6..=6) as f64,
            _ if uniform.is_some() => uniform.unwrap(),
            _ if special && self.one_in(6) => self.pick(&SPECIAL),
            _ if whole => self.int(-6..=6) as f64 / 2.0,
            _ => self.rng.f64() * 4.0 - 2.0,
        };
        tensor(dtype, shape, &Vec::from_iter((0..shape.iter().product()).map(number)))
    }

    /// Spread evenly over a range.
    pub fn between(&mut self, dtype: DType, shape: &[usize], low: f64, high: f64) -> Tensor {
        let number = |_| {
            let number = low + self.rng.f64() * (high - low);
            if is_float(dtype) { number } else { number.floor() }
        };
        tensor(dtype, shape, &Vec::from_iter((0..shape.iter().product()).map(number)))
    }

    /// Adds a constant or an input to the model.
    pub fn define(&mut self, tensor: Tensor, constant: bool) -> Value {
        let name = format!("v{}", self.case.values.len());
        let value =
            Value { name: name.clone(), dtype: tensor.dtype(), shape: tensor.shape().into() };
        (if constant { &mut self.case.constants } else { &mut self.case.inputs })
            .push(name.clone());
        self.case.values.insert(name, tensor);
        value
    }

    // The node.

    /// Names the op, from a list separated by spaces.
    pub fn op(&mut self, ops: &'static str) -> &'static str {
        self.node.op = self.pick(&Vec::from_iter(ops.split_whitespace()));
        self.node.op
    }

    pub fn outputs(&mut self, count: usize) {
        self.some_outputs(&vec![true; count]);
    }

    /// Says for each result whether it is wanted.
    pub fn some_outputs(&mut self, wanted: &[bool]) {
        self.node.outputs = wanted.iter().map(|&wanted| "?".repeat(wanted.into())).collect();
    }

    /// Adds an operand: a recent value that passes the test if there is one, or else a new input.
    pub fn reuse(&mut self, dtype: DType, shape: &[usize], test: impl Fn(&Value) -> bool) -> Value {
        let fitting = Vec::from_iter(self.live.iter().filter(|value| test(value)).cloned());
        let value = match fitting.last() {
            Some(last) if !self.one_in(4) => last.clone(),
            Some(_) => self.pick(&fitting),
            None => {
                let (data, constant) = (self.data(dtype, shape), self.one_in(12));
                let value = self.define(data, constant);
                self.live.push(value.clone());
                value
            }
        };
        self.node.inputs.push(value.name.clone());
        value
    }

    /// Adds an operand of one of these types and ranks.
    pub fn of(&mut self, types: &[DType], ranks: RangeInclusive<usize>) -> Value {
        let (dtype, rank) = (self.pick(types), self.len(ranks.clone()));
        let dtype = if types.contains(&self.float) && !self.one_in(3) { self.float } else { dtype };
        let (shape, half) = (self.shape(rank), self.float == DType::F16);
        let dtype = if half { self.float } else { dtype };
        let fits =
            |value: &Value| (half || types.contains(&value.dtype)) && ranks.contains(&value.rank());
        self.reuse(dtype, &shape, fits)
    }

    /// Adds an operand of the usual float type.
    pub fn floats(&mut self, ranks: RangeInclusive<usize>) -> Value {
        self.of(&[self.float], ranks)
    }

    /// Adds an operand of exactly this type and shape: a weight, an input or an earlier value.
    pub fn like(&mut self, dtype: DType, shape: &[usize]) {
        if self.one_in(3) {
            self.reuse(dtype, shape, |value| value.dtype == dtype && value.shape == shape);
        } else {
            let data = self.data(dtype, shape);
            self.given(data);
        }
    }

    pub fn weights(&mut self, shape: &[usize]) {
        self.like(self.float, shape);
    }

    /// Adds an operand with this value, mostly as a constant.
    pub fn given(&mut self, tensor: Tensor) {
        let constant = !self.one_in(4);
        let name = self.define(tensor, constant).name;
        self.node.inputs.push(name);
    }

    pub fn given_between(&mut self, dtype: DType, shape: &[usize], low: f64, high: f64) {
        let data = self.between(dtype, shape, low, high);
        self.given(data);
    }

    pub fn list(&mut self, values: &[i64]) {
        self.given(Tensor::new(&[values.len()], values).unwrap());
    }

    pub fn scalar(&mut self, dtype: DType, value: f64) {
        self.given(tensor(dtype, &[], &[value]));
    }

    pub fn skip(&mut self) {
        self.node.inputs.push(String::new());
    }

    /// Adds an optional operand, or leaves it out.
    pub fn optionally(&mut self, add: impl FnOnce(&mut Self)) {
        if self.rng.bool() { add(self) } else { self.skip() }
    }

    /// Moves the last operand to the values that the node's bodies read.
    pub fn capture(&mut self) {
        self.node.captures.extend(self.node.inputs.pop());
    }

    pub fn swap_operands(&mut self) {
        self.node.inputs.swap(0, 1);
    }

    /// A list that is an operand from opset `since` on, and an attribute before.
    pub fn list_since(&mut self, since: i64, name: &'static str, values: &[i64]) {
        if self.opset >= since { self.list(values) } else { self.set_ints(name, values) }
    }

    pub fn set(&mut self, name: &'static str, value: Attribute) {
        self.node.attributes.push((name, value));
    }

    pub fn set_int(&mut self, name: &'static str, value: impl TryInto<i64>) {
        self.set(name, Attribute::Int(value.try_into().ok().unwrap()));
    }

    pub fn set_ints(&mut self, name: &'static str, values: &[i64]) {
        self.set(name, Attribute::Ints(values.into()));
    }

    /// Sets an attribute to one of these, half of the time. Returns it, or else 0.
    pub fn maybe_int(&mut self, name: &'static str, options: &[i64]) -> i64 {
        let value = self.rng.bool().then(|| self.pick(options));
        value.inspect(|&value| self.set_int(name, value)).unwrap_or(0)
    }

    pub fn maybe_flag(&mut self, name: &'static str) -> bool {
        self.maybe_int(name, &[0, 1, 1]) == 1
    }

    pub fn maybe_float(&mut self, name: &'static str, options: &[f32]) {
        if self.rng.bool() {
            let value = self.pick(options);
            self.set(name, Attribute::Float(value));
        }
    }

    /// The options are separated by spaces.
    pub fn maybe_text(&mut self, name: &'static str, options: &'static str) -> &'static str {
        let text =
            (!self.one_in(3)).then(|| self.pick(&Vec::from_iter(options.split_whitespace())));
        text.inspect(|&text| self.set(name, Attribute::String(text.into()))).unwrap_or("")
    }
}

pub fn signed_all(lens: &[usize]) -> Vec<i64> {
    lens.iter().map(|&len| len as i64).collect()
}
