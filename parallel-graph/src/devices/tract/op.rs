//! A node without its operands: what a kernel is compiled from, and known by.

use super::engine::Kernels;
use super::flow::Operands;
use super::tensor::{adopt, dtype_of};
use crate::onnx::proto;
use crate::shapes::is_shape_operand;
use crate::{Attribute, DType, Fact, Node, Tensor, Value};
use prost::Message;
use smallvec::SmallVec;
use std::sync::{Arc, LazyLock};
use tract_onnx::prelude::{IntoArcTensor, TractResult};

pub(super) type Key = SmallVec<u8, 256>;

pub(super) struct Op {
    /// Only for its op and attributes: it has no values.
    pub node: Node,
    /// Equal for nodes that compute the same from the same operands.
    pub kind: Vec<u8>,
    outputs: usize,
    /// By position, the operands that are built into its kernels.
    pub weights: Vec<Option<Tensor>>,
    /// Its own kernels, if they are too large to leave in the device's cache.
    pub kernels: Option<Arc<Kernels>>,
}

/// The opset in which respellings are written.
static PRIMITIVES: LazyLock<Arc<proto::Model>> = LazyLock::new(|| {
    let opset_import = vec![proto::Opset { domain: String::new(), version: 21 }];
    Arc::new(proto::Model { ir_version: 10, opset_import, ..Default::default() })
});

impl Op {
    pub fn new(source: &proto::Node, header: &Arc<proto::Model>) -> Self {
        let proto = proto::Node {
            op_type: source.op_type.clone(),
            domain: source.domain.clone(),
            attribute: source.attribute.clone(),
            ..Default::default()
        };
        let outputs = source.output.iter().rposition(|name| !name.is_empty()).unwrap_or(0) + 1;
        Self::of(proto, header, outputs)
    }

    /// A standard op with one result.
    pub fn primitive<const N: usize>(op: &str, attributes: [(&str, Attribute); N]) -> Self {
        let attribute = attributes.into_iter().map(|(name, value)| value.encode(name)).collect();
        Self::of(
            proto::Node { op_type: op.into(), attribute, ..Default::default() },
            &PRIMITIVES,
            1,
        )
    }

    fn of(proto: proto::Node, header: &Arc<proto::Model>, outputs: usize) -> Self {
        let mut kind = proto.encode_length_delimited_to_vec();
        let node = Node::without_values(Arc::new(proto), header.clone());
        kind.extend_from_slice(bytemuck::bytes_of(&[node.opset, outputs as i64]));
        Self { node, kind, outputs, weights: Vec::new(), kernels: None }
    }

    /// The same op with other attributes.
    pub fn edited(&self, edit: impl FnOnce(&mut proto::Node)) -> Self {
        let mut proto = proto::Node::clone(&self.node.proto);
        edit(&mut proto);
        Self::of(proto, &self.node.header, self.outputs)
    }

    pub fn name(&self) -> &str {
        self.node.op()
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    pub fn weight(&self, position: usize) -> Option<&Tensor> {
        self.weights.get(position)?.as_ref()
    }

    /// Whether tract makes use of this operand being a constant, by packing it.
    pub fn packs(&self, position: usize, weight: &Tensor) -> bool {
        match self.name() {
            "MatMul" | "Gemm" | "Einsum" => {
                position == 1 && matches!(weight.dtype(), DType::F32 | DType::F64)
            }
            // Its respelling widens a matrix for one feature.
            "LSTM" | "GRU" | "RNN" if position == 1 => weight.shape().last() != Some(&1),
            "LSTM" | "GRU" | "RNN" => position == 2 || position == 3,
            "Conv" | "ConvTranspose" | "ConvInteger" | "QLinearConv" | "MatMulInteger"
            | "QLinearMatMul" | "MatMulNBits" => position > 0,
            _ => false,
        }
    }

    /// If it multiplies the rows of its first operand by a weight matrix, the length of a row.
    pub fn row_len(&self) -> Option<usize> {
        let matrix = |position| <[usize; 2]>::try_from(self.weight(position)?.shape()).ok();
        match self.name() {
            "MatMul" | "MatMulInteger" => Some(matrix(1)?[0]),
            "Gemm" => Some(matrix(1)?[usize::from(self.node.int("transB").unwrap_or(0) != 0)]),
            "QLinearMatMul" => Some(matrix(3)?[0]),
            "MatMulNBits" => self.weight(1).and(self.node.int("K")?.try_into().ok()),
            _ => None,
        }
    }

    /// Whether a kernel is compiled for the value of this operand, and not only for its shape.
    pub fn takes_by_value(&self, position: usize) -> bool {
        is_shape_operand(self.name(), position)
            || match self.name() {
                "CumSum" | "Trilu" => position == 1,
                "OneHot" | "STFT" => position == 2,
                "MelWeightMatrix" => true,
                _ => false,
            }
    }

    /// The key of the kernel for these operands. With `any_rows`, the first one's shape is left out.
    pub fn key(&self, operands: &Operands, any_rows: bool) -> Key {
        let mut key = Key::from(if self.kernels.is_some() { &[][..] } else { &self.kind[..] });
        for (position, operand) in operands.iter().enumerate() {
            let Some(operand) = operand else {
                key.push(0);
                continue;
            };
            let shape = if any_rows && position == 0 { &[] } else { operand.shape() };
            key.push(dtype_of(operand).map_or(u8::MAX, |dtype| dtype as u8));
            key.extend(shape.len().to_ne_bytes());
            key.extend(bytemuck::cast_slice::<_, u8>(shape));
            if self.takes_by_value(position) {
                key.extend(operand.as_bytes());
            }
        }
        key
    }

    /// The node as it is for these operands, its results' types and shapes included.
    pub fn specialise(&self, operands: &Operands) -> TractResult<Node> {
        let value = |id, fact, constant| Value::new(id, format!("v{id}").into(), fact, constant);
        let mut node = self.node.clone();
        for (position, operand) in operands.iter().enumerate() {
            node.inputs.push(match (operand, self.weight(position)) {
                (_, Some(weight)) => {
                    let fact = Fact::exact(weight.dtype(), weight.shape());
                    Some(value(position, fact, Some(weight.clone())))
                }
                (Some(operand), None) => {
                    let constant = self
                        .takes_by_value(position)
                        .then(|| adopt(operand.clone().into_arc_tensor()));
                    let fact = Fact::exact(dtype_of(operand)?, operand.shape());
                    Some(value(position, fact, constant.transpose()?))
                }
                (None, None) => None,
            });
        }
        while node.inputs.pop_if(|input| input.is_none()).is_some() {}
        let results = operands.len()..operands.len() + self.outputs;
        node.outputs = results.map(|id| Some(value(id, Fact::default(), None))).collect();
        let names = |values: &[Option<Value>]| {
            values.iter().map(|v| v.as_ref().map_or("", Value::name).into()).collect()
        };
        let proto = Arc::make_mut(&mut node.proto);
        adapt(proto);
        (proto.input, proto.output) = (names(&node.inputs), names(&node.outputs));
        crate::shapes::apply_rules(&mut node);
        Ok(node)
    }
}

/// Spells a node as tract reads it.
fn adapt(node: &mut proto::Node) {
    match &*node.op_type {
        // The respelling of `Gemm` has seen to the rest.
        "Gemm" => node.attribute.retain(|attribute| attribute.name == "transB"),
        // tract tells these from the ops without `Like` by the node's name.
        "RandomNormalLike" | "RandomUniformLike" => node.name = "Like".into(),
        // tract leaves the ellipsis out of a result that is not spelled out.
        "Einsum" => node.attribute.iter_mut().flat_map(|a| &mut a.s).for_each(spell_out_result),
        _ => {}
    }
}

/// The result has the ellipsis, and then the labels that occur once, in alphabetical order.
fn spell_out_result(equation: &mut Vec<u8>) {
    if equation.contains(&b'>') {
        return;
    }
    let is_single = |label: &u8| equation.iter().filter(|&other| other == label).count() == 1;
    let labels = Vec::from_iter((b'A'..=b'z').filter(is_single));
    equation.extend_from_slice(if equation.contains(&b'.') { b"->..." } else { b"->" });
    equation.extend(labels);
}
