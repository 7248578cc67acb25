//! The builder's deprecated forerunner.

#![expect(deprecated)]

use crate::{ThreadPool, ThreadPoolBuilder};
use std::any::Any;
use std::error::Error;

/// The old name of [`ThreadPoolBuilder`].
#[deprecated(note = "use `ThreadPoolBuilder`")]
#[derive(Debug, Default)]
pub struct Configuration(ThreadPoolBuilder);

/// Defines methods that call the builder's of the same name.
macro_rules! forward {
    ($($name:ident $(<$generic:ident: {$($bounds:tt)*}>)? ($($argument:ident: $type:ty)?);)*) => {$(
        #[doc = concat!("See [`ThreadPoolBuilder::", stringify!($name), "`].")]
        pub fn $name $(<$generic: $($bounds)* + 'static>)? (self, $($argument: $type)?) -> Self {
            Self(self.0.$name($($argument)?))
        }
    )*};
}

impl Configuration {
    /// A configuration with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// See [`ThreadPoolBuilder::build`].
    pub fn build(self) -> Result<ThreadPool, Box<dyn Error>> {
        Ok(self.0.build()?)
    }

    forward! {
        num_threads(num_threads: usize);
        stack_size(stack_size: usize);
        breadth_first();
        thread_name<F: {FnMut(usize) -> String}>(closure: F);
        panic_handler<H: {Fn(Box<dyn Any + Send>) + Send + Sync}>(panic_handler: H);
        start_handler<H: {Fn(usize) + Send + Sync}>(start_handler: H);
        exit_handler<H: {Fn(usize) + Send + Sync}>(exit_handler: H);
    }
}

impl ThreadPool {
    /// See [`ThreadPoolBuilder::build`].
    #[deprecated(note = "use `ThreadPoolBuilder::build`")]
    pub fn new(configuration: Configuration) -> Result<Self, Box<dyn Error>> {
        configuration.build()
    }
}

/// See [`ThreadPoolBuilder::build_global`].
#[deprecated(note = "use `ThreadPoolBuilder::build_global`")]
pub fn initialize(config: Configuration) -> Result<(), Box<dyn Error>> {
    Ok(config.0.build_global()?)
}
