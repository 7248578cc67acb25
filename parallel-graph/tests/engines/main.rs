//! The built-in devices. The ignored tests need the libraries and the data that `.ci/graph` sets
//! up; `tests/prepare.py` writes the data.

mod cases;
mod decoding;
mod faults;
mod models;
mod node_cases;
mod onnxruntime;
#[path = "../support/mod.rs"]
mod support;
mod tract;
