//! The `off` backend of the [`parallel`](https://docs.rs/parallel) crate: the caller and nobody else.

use parallel_core::{Backend, Lending};

/// The backend that lends no thread.
#[derive(Debug)]
pub struct Serial;

impl Backend for Serial {
    const NAME: &str = "off";
    const LENDING: Lending = Lending::None;
}
