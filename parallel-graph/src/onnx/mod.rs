//! The ONNX file format.

mod builder;
mod external;
pub(crate) mod proto;
pub(crate) mod tensor;

pub use builder::{Attribute, GraphBuilder};
pub(crate) use external::{Extent, Folder};
pub(crate) use tensor::{decode_tensor, encode_tensor};

/// Whether this is the domain of the standard operators.
pub(crate) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl proto::Model {
    /// The version of a domain that the model uses.
    pub(crate) fn opset(&self, domain: &str) -> i64 {
        let same = |other: &str| other == domain || is_standard(other) && is_standard(domain);
        self.opset_import.iter().find(|opset| same(&opset.domain)).map_or(1, |opset| opset.version)
    }
}

impl proto::Node {
    pub(crate) fn attribute(&self, name: &str) -> Option<&proto::Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    /// The graphs inside an `If`, `Loop` or `Scan`. The decoder bounds how deep they nest.
    pub(crate) fn bodies(&self) -> impl Iterator<Item = &proto::Graph> {
        self.attribute.iter().flat_map(|a| a.g.iter().chain(&a.graphs))
    }
}

impl proto::ValueInfo {
    pub(crate) fn tensor(name: &str, dtype: crate::DType, dim: Option<Vec<proto::Dim>>) -> Self {
        let tensor = Some(proto::TensorType {
            elem_type: dtype as i32,
            shape: dim.map(|dim| proto::Shape { dim }),
        });
        let ty = Some(proto::Type { tensor, ..Default::default() });
        Self { name: name.into(), ty }
    }

    pub(crate) fn tensor_type(&self) -> Option<&proto::TensorType> {
        self.ty.as_ref()?.tensor.as_ref()
    }

    pub(crate) fn dtype(&self) -> Option<crate::DType> {
        crate::DType::from_code(self.tensor_type()?.elem_type.into())
    }

    /// Whether this is declared as a sequence, map, optional or sparse tensor.
    pub(crate) fn is_container(&self) -> bool {
        let other = |ty: &proto::Type| ty.tensor.is_none() && *ty != proto::Type::default();
        self.ty.as_ref().is_some_and(other)
    }
}
