//! From a file to a [`Graph`], refusing what is not a valid model.

use crate::graph::{Declared, Topology, ValueId, Vertex};
use crate::onnx::{Folder, decode_tensor, encode_tensor, is_standard, proto};
use crate::{Dim, Error, Graph, Input, Output, Tensor, shapes};
use bytes::Buf;
use foldhash::HashSet;
use prost::Message;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::Path;
use std::sync::Arc;

/// Protobuf's own limit. Larger models keep their weights as external data.
const MAX_FILE_BYTES: u64 = i32::MAX as u64;

/// The newest version of each standard domain whose ops this crate knows. A later one may give an
/// op another meaning.
const NEWEST_OPSETS: [(&str, i64); 3] = [("", 28), ("ai.onnx", 28), ("ai.onnx.ml", 5)];

macro_rules! invalid {
    ($($message:tt)*) => { Error::Model(format!($($message)*)) };
}

impl Graph {
    /// Reads an `.onnx` file, and any external data from its folder.
    ///
    /// A data file of 128 MiB or more is kept open, and its weights are read when a device needs
    /// them. It may be moved or deleted meanwhile. If it is written to, compiling fails, and
    /// reading such a weight through a [`Node`](crate::Node) panics.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        check_size(path.metadata().map_err(Error::io(path))?.len())?;
        let bytes = bytes::Bytes::from(std::fs::read(path).map_err(Error::io(path))?);
        parse(bytes, Some(&Folder::of(path)?))
    }

    /// Reads a model that has no external data.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        check_size(bytes.len() as u64)?;
        parse(bytes, None)
    }
}

fn check_size(bytes: u64) -> Result<(), Error> {
    if bytes > MAX_FILE_BYTES {
        return Err(invalid!("{bytes} bytes is over the 2 GiB that an ONNX file can hold"));
    }
    Ok(())
}

fn check_opsets(header: &proto::Model) -> Result<(), Error> {
    let of_functions = header.functions.iter().flat_map(|function| &function.opset_import);
    for proto::Opset { domain, version } in header.opset_import.iter().chain(of_functions) {
        let is_newer = |(known, newest): &&(&str, i64)| known == domain && version > newest;
        if let Some((_, newest)) = NEWEST_OPSETS.iter().find(is_newer) {
            let domain = if is_standard(domain) { "ai.onnx" } else { domain };
            return Err(invalid!(
                "it uses opset {version} of {domain}, and the newest known is {newest}; \
                 export it for an older one"
            ));
        }
    }
    Ok(())
}

fn parse(bytes: impl Buf, folder: Option<&Folder>) -> Result<Graph, Error> {
    let mut header = proto::Model::decode(bytes)
        .map_err(|e| invalid!("the file is truncated or is not ONNX ({e})"))?;
    let graph = header.graph.take().filter(|_| !header.opset_import.is_empty());
    let graph = graph
        .ok_or_else(|| invalid!("the file is truncated or is not ONNX (no graph or no opset)"))?;
    if !graph.sparse_initializer.is_empty() {
        return Err(invalid!("sparse initializers are not supported"));
    }
    check_opsets(&header)?;
    // Before version 4 every initializer had to be an input too, which those of a sub-model are not.
    header.ir_version = header.ir_version.max(4);
    for function in &mut header.functions {
        inline_tensors(&mut function.attribute_defaults, folder)?;
        function
            .node
            .iter_mut()
            .try_for_each(|node| inline_tensors(&mut node.attribute, folder))?;
    }

    let mut topology = Topology {
        header: Arc::new(header),
        nodes: Vec::new(),
        constant_nodes: Default::default(),
        values: Vec::new(),
        ids: Default::default(),
        inputs: Vec::new(),
        outputs: Vec::new(),
    };
    for tensor in &graph.initializer {
        topology.define(&tensor.name, Some(decode_tensor(tensor, folder)?))?;
    }
    for input in &graph.input {
        topology.add_input(input)?;
    }
    let mut nodes = Vec::new();
    for (index, mut node) in graph.node.into_iter().enumerate() {
        if let Some(value) = constant_value(&node, folder)? {
            topology.define(&node.output[0], Some(value))?;
            topology.constant_nodes.insert(node.name);
            continue;
        }
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            topology.define(name, None)?;
        }
        if node.name.is_empty() {
            node.name = format!("{}_{index}", node.op_type);
        }
        inline_tensors(&mut node.attribute, folder)?;
        nodes.push(node);
    }
    let nodes = nodes.into_iter().map(|node| topology.link(node));
    topology.nodes = sort(nodes.collect::<Result<_, _>>()?, topology.values.len())?;

    for info in graph.value_info.iter().chain(&graph.output) {
        if let Some(&id) = topology.ids.get(&*info.name) {
            let value = &mut topology.values[id];
            value.dtype = info.dtype().or(value.dtype);
            value.container |= info.is_container();
        }
    }
    for output in &graph.output {
        let name = &output.name;
        let id = topology.id(name).map_err(|_| invalid!("nothing computes output `{name}`"))?;
        let name = topology.values[id].name.clone();
        topology.outputs.push(Output { id, name, dtype: output.dtype(), shape: axes(output) });
    }
    let deciding = shapes::deciding_values(&topology);
    for input in &mut topology.inputs {
        input.decides_shapes = deciding[input.id];
    }
    Ok(Graph(Arc::new(topology)))
}

impl Topology {
    fn define(&mut self, name: &str, constant: Option<Tensor>) -> Result<ValueId, Error> {
        let (name, id) = (Arc::<str>::from(name), self.values.len());
        if self.ids.insert(name.clone(), id).is_some() {
            return Err(invalid!("value `{name}` is defined twice"));
        }
        self.values.push(Declared {
            name,
            dtype: None,
            container: false,
            constant,
            widened: Default::default(),
        });
        Ok(id)
    }

    fn add_input(&mut self, info: &proto::ValueInfo) -> Result<(), Error> {
        let name = &*info.name;
        let dtype = info.dtype().ok_or_else(|| {
            invalid!("input `{name}` is not a tensor of a known type, and only those are supported")
        })?;
        let default = self.ids.get(name).copied();
        let default = default.filter(|&id| self.values[id].constant.is_some());
        let id = default.map_or_else(|| self.define(name, None), Ok)?;
        self.values[id].dtype = Some(dtype);
        self.inputs.push(Input {
            id,
            name: self.values[id].name.clone(),
            dtype,
            shape: axes(info),
            has_default: default.is_some(),
            decides_shapes: false,
        });
        Ok(())
    }

    fn link(&self, node: proto::Node) -> Result<Vertex, Error> {
        let id = |name: &str| {
            let undefined = |_| invalid!("node `{}` reads `{name}`, which is undefined", node.name);
            self.id(name).map_err(undefined)
        };
        let ids = |names: &[String]| -> Result<Vec<_>, Error> {
            let optional = |name: &String| (!name.is_empty()).then(|| id(name)).transpose();
            names.iter().map(optional).collect()
        };
        let mut captures = captures(&node).into_iter().map(id).collect::<Result<Vec<_>, _>>()?;
        captures.sort_unstable();
        Ok(Vertex {
            opset: self.header.opset(&node.domain),
            inputs: ids(&node.input)?,
            outputs: ids(&node.output)?,
            captures,
            proto: Arc::new(node),
        })
    }
}

fn axes(info: &proto::ValueInfo) -> Option<Vec<Dim>> {
    let dim = |dim: &proto::Dim| match (dim.value.map(usize::try_from), dim.param.as_deref()) {
        (Some(Ok(len)), _) => Dim::Fixed(len),
        // Exporters spell an anonymous axis in all these ways.
        (_, None | Some("" | "?" | "None" | "-1")) => Dim::Any,
        (_, Some(name)) => Dim::Named(name.into()),
    };
    Some(info.tensor_type()?.shape.as_ref()?.dim.iter().map(dim).collect())
}

/// The names that a node's bodies read but do not define.
pub(crate) fn captures(node: &proto::Node) -> HashSet<&str> {
    let mut all = HashSet::default();
    for body in node.bodies() {
        let mut read: HashSet<&str> = body.output.iter().map(|output| &*output.name).collect();
        for node in &body.node {
            read.extend(node.input.iter().map(String::as_str).chain(captures(node)));
        }
        let defined = (body.input.iter().map(|input| &input.name))
            .chain(body.initializer.iter().map(|tensor| &tensor.name))
            .chain(body.node.iter().flat_map(|node| &node.output));
        for name in defined.map(String::as_str).chain([""]) {
            read.remove(name);
        }
        all.extend(read);
    }
    all
}

/// The value of a `Constant` node, which is then treated as an initializer.
pub(crate) fn constant_value(
    node: &proto::Node,
    folder: Option<&Folder>,
) -> Result<Option<Tensor>, Error> {
    let ("Constant", [a], [_]) = (&*node.op_type, &*node.attribute, &*node.output) else {
        return Ok(None);
    };
    let value = match (&*a.name, &a.t) {
        _ if !is_standard(&node.domain) => return Ok(None),
        ("value", Some(tensor)) => decode_tensor(tensor, folder),
        ("value_int", _) => Tensor::new(&[], &[a.i.unwrap_or(0)]),
        ("value_ints", _) => Tensor::new(&[a.ints.len()], &a.ints),
        ("value_float", _) => Tensor::new(&[], &[a.f.unwrap_or(0.0)]),
        ("value_floats", _) => Tensor::new(&[a.floats.len()], &a.floats),
        _ => return Ok(None),
    };
    value.map(Some)
}

/// Checks the tensors in attributes and brings in their external data, so that no engine opens a
/// file. The copies also let go of the buffer that the file was read into.
fn inline_tensors(
    attributes: &mut [proto::Attribute],
    folder: Option<&Folder>,
) -> Result<(), Error> {
    let inline = |tensor: &mut proto::Tensor| {
        decode_tensor(tensor, folder)?
            .loaded()
            .map(|value| *tensor = encode_tensor(&tensor.name, &value))
    };
    let sparse = |t: &mut proto::SparseTensor| {
        t.values.iter_mut().chain(&mut t.indices).try_for_each(inline)
    };
    for attribute in attributes {
        attribute
            .sparse_tensor
            .iter_mut()
            .chain(&mut attribute.sparse_tensors)
            .try_for_each(sparse)?;
        attribute.t.iter_mut().chain(&mut attribute.tensors).try_for_each(inline)?;
        for body in attribute.g.iter_mut().chain(&mut attribute.graphs) {
            body.initializer.iter_mut().try_for_each(inline)?;
            body.sparse_initializer.iter_mut().try_for_each(sparse)?;
            body.node
                .iter_mut()
                .try_for_each(|node| inline_tensors(&mut node.attribute, folder))?;
        }
    }
    Ok(())
}

/// Puts nodes in dependency order, keeping the file's order where it is one.
fn sort(nodes: Vec<Vertex>, values: usize) -> Result<Vec<Vertex>, Error> {
    let mut producer = vec![None; values];
    for (index, node) in nodes.iter().enumerate() {
        node.writes().for_each(|id| producer[id] = Some(index));
    }
    let sources = |index: usize| nodes[index].reads().filter_map(|id| producer[id]);
    let mut readers = vec![Vec::new(); nodes.len()];
    let mut waits = vec![0; nodes.len()];
    for (index, waits) in waits.iter_mut().enumerate() {
        *waits = sources(index).map(|from| readers[from].push(index)).count();
    }
    let free = (0..nodes.len()).filter(|&index| waits[index] == 0);
    let mut ready: BinaryHeap<_> = free.map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &reader in &readers[index] {
            waits[reader] -= 1;
            if waits[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    if let Some(mut stuck) = waits.iter().position(|&waits| waits > 0) {
        // A stuck node may only be downstream of the cycle; walking back ends up on it.
        let mut seen = HashSet::default();
        while seen.insert(stuck) {
            stuck = sources(stuck).find(|&from| waits[from] > 0).unwrap_or(stuck);
        }
        return Err(invalid!("there is a cycle through node `{}`", nodes[stuck].proto.name));
    }
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| nodes[index].take()).collect())
}
