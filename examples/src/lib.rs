//! A sparse conjugate-gradient solver, written once over [`Loops`].
//!
//! ```
//! use examples::{Matrix, Parallel, solve};
//!
//! let matrix = Matrix::poisson(16);
//! let rhs = matrix.row_sums();
//! let solution = solve(&Parallel, &matrix, &rhs)?;
//! assert!(solution.x.iter().all(|x| (x - 1.0).abs() < 1e-6));
//! # Ok::<(), examples::Error>(())
//! ```

mod cg;
mod error;
mod loops;
mod market;
mod matrix;

pub use cg::{Solution, TOLERANCE, check_definite, solve};
pub use error::Error;
pub use loops::{Loops, Parallel, Serial, Sums};
pub use market::{parse_matrix_market, read_matrix_market};
pub use matrix::Matrix;
