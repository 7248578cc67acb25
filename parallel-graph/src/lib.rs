#![cfg_attr(feature = "tract", doc = include_str!("overview.md"))]
#![cfg_attr(not(feature = "tract"), doc = "Runs one ONNX model across several devices.")]

mod builder;
mod cache;
mod call;
mod compare;
mod device;
mod devices;
mod error;
mod graph;
mod groups;
mod instance;
mod layout;
mod load;
mod model;
mod node;
mod onnx;
mod place;
mod placement;
mod plan;
mod planner;
mod registry;
mod run;
mod seeds;
mod shapes;
mod signature;
mod split;
mod subgraph;
mod sync;
mod tensor;
mod tiers;
mod widen;

pub use builder::ModelBuilder;
pub use cache::CacheStats;
pub use call::Call;
pub use compare::Disagreement;
pub use device::{Buffer, Device, Memory, Program};
pub use devices::{Kernel, Kernels};
pub use error::{BoxError, Error};
pub use graph::{Dim, Graph, Input, Output};
pub use half::{bf16, f16};
pub use model::Model;
pub use node::{Fact, Node, Value};
pub use onnx::{Attribute, GraphBuilder};
pub use placement::Placement;
pub use registry::{Options, Registry};
pub use run::{Outputs, Pending, Report, Request};
pub use subgraph::Subgraph;
pub use tensor::{DType, Element, Tensor, TensorMut, TensorView};

/// Compiles the manual's snippets. `MANUAL.md` is a link, which a package holds as a copy.
#[cfg(doctest)]
#[doc = include_str!("../MANUAL.md")]
struct Manual;
