//! Lists of what an engine has been shown to compute correctly. Anything else is declined.
//!
//! Engines tend to ignore an attribute or operand that they do not know. So a list names all that
//! is allowed, and `tests/fuzz` or ONNX's node cases have to cover an entry before it is added.
#![cfg_attr(not(feature = "tract"), allow(dead_code))]

use crate::onnx::proto;
use crate::{DType, Node};

/// What is allowed for some ops.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    domain: &'static str,
    ops: &'static str,
    since: i64,
    types: &'static [DType],
    attributes: &'static str,
    /// A bit for each position.
    inputs: u64,
    outputs: usize,
}

/// Allows these ops, separated by spaces, from opset 7, with one operand of these types, one result
/// and no attributes.
pub(super) const fn allow(ops: &'static str, types: &'static [DType]) -> Rule {
    Rule { domain: "", ops, since: 7, types, attributes: "", inputs: 1, outputs: 1 }
}

impl Rule {
    pub const fn domain(self, domain: &'static str) -> Self {
        Self { domain, since: 1, ..self }
    }

    pub const fn since(self, since: i64) -> Self {
        Self { since, ..self }
    }

    /// Separated by spaces. `name` allows any value, and `name=a|b` only those.
    pub const fn attributes(self, attributes: &'static str) -> Self {
        Self { attributes, ..self }
    }

    pub const fn inputs(self, count: u32) -> Self {
        Self { inputs: (1 << count) - 1, ..self }
    }

    pub const fn variadic(self) -> Self {
        Self { inputs: u64::MAX, ..self }
    }

    pub const fn except_input(self, position: u32) -> Self {
        Self { inputs: self.inputs & !(1 << position), ..self }
    }

    pub const fn outputs(self, outputs: usize) -> Self {
        Self { outputs, ..self }
    }

    /// Checks the type of a node's first operand.
    pub fn check_type(&self, dtype: DType) -> Result<(), String> {
        ensure(self.types.contains(&dtype), || format!("the op is not tested on {dtype}"))
    }

    fn check_attribute(&self, attribute: &proto::Attribute) -> Result<(), String> {
        let name = &*attribute.name;
        let mut entries = self.attributes.split(' ').map(|a| a.split_once('=').unwrap_or((a, "")));
        let (_, allowed) = (entries.find(|(known, _)| *known == name))
            .ok_or_else(|| format!("attribute `{name}` is not tested"))?;
        let values = match attribute.kind {
            _ if allowed.is_empty() => return Ok(()),
            proto::kind::INT => vec![attribute.i.unwrap_or(0).to_string()],
            proto::kind::INTS => attribute.ints.iter().map(i64::to_string).collect(),
            proto::kind::FLOAT => vec![attribute.f.unwrap_or(0.0).to_string()],
            _ => (attribute.s.iter().chain(&attribute.strings))
                .map(|text| String::from_utf8_lossy(text).into_owned())
                .collect(),
        };
        values.iter().try_for_each(|value| {
            let is_allowed = allowed.split('|').any(|allowed| allowed == value);
            ensure(is_allowed, || format!("attribute `{name}` is not tested as `{value}`"))
        })
    }
}

pub(super) fn ensure(holds: bool, reason: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason()) }
}

/// The rule that allows a node, or the reason why none does. A type that is unknown passes.
pub(super) fn find(rules: &'static [Rule], node: &Node) -> Result<&'static Rule, String> {
    let covers = |rule: &&Rule| {
        rule.domain == node.domain() && rule.ops.split(' ').any(|op| op == node.op())
    };
    let rule = rules.iter().find(covers).ok_or("the op is missing or not tested")?;
    let (opset, newest) = (node.opset(), if rule.domain == "com.microsoft" { 1 } else { i64::MAX });
    ensure((rule.since..=newest).contains(&opset), || format!("opset {opset} is not tested"))?;
    node.proto.attribute.iter().try_for_each(|attribute| rule.check_attribute(attribute))?;
    for position in (0..node.inputs.len()).filter(|&position| node.input(position).is_some()) {
        let is_allowed = rule.inputs >> position.min(63) & 1 == 1;
        ensure(is_allowed, || format!("input {position} is not tested"))?;
    }
    let last = node.outputs.iter().rposition(Option::is_some).unwrap_or(0);
    ensure(last < rule.outputs, || format!("output {last} is not tested"))?;
    let containers = node.values().any(|value| value.fact.container);
    ensure(!containers, || "it has no sequences, maps or optionals".into())?;
    node.input(0).and_then(|x| x.fact.dtype).map_or(Ok(()), |dtype| rule.check_type(dtype))?;
    Ok(rule)
}

pub(super) fn pads_to_same(node: &Node) -> bool {
    node.string("auto_pad").is_some_and(|pad| pad.starts_with("SAME"))
}
