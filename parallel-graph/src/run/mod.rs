//! Running a plan for one request.

mod completion;
mod handoff;
mod held;
mod outputs;
mod request;
mod schedule;
mod stage;

pub(crate) use completion::Completion;
pub use completion::Pending;
pub(crate) use handoff::{is_in_task, spawn};
pub(crate) use held::Held;
pub use outputs::{Outputs, Report};
pub(crate) use request::Bound;
pub use request::Request;
pub(crate) use schedule::Job;
