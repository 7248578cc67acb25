//! Why a pool cannot be built.

use std::error::Error;
use std::{fmt, io};

/// Why a [`ThreadPoolBuilder`](crate::ThreadPoolBuilder) failed.
#[derive(Debug)]
pub struct ThreadPoolBuildError(pub(crate) Cause);

#[derive(Debug)]
pub(crate) enum Cause {
    GlobalPoolAlreadyInitialized,
    CurrentThreadAlreadyInPool,
    NoThread(io::Error),
}

impl fmt::Display for ThreadPoolBuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The text is all that tells the causes apart, so programs match on rayon's.
        match &self.0 {
            Cause::GlobalPoolAlreadyInitialized => {
                f.pad("The global thread pool has already been initialized.")
            }
            Cause::CurrentThreadAlreadyInPool => {
                f.pad("The current thread is already part of another thread pool.")
            }
            Cause::NoThread(error) => error.fmt(f),
        }
    }
}

impl Error for ThreadPoolBuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Cause::NoThread(error) = &self.0 { Some(error) } else { None }
    }
}
