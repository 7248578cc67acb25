//! Why a matrix could not be read or solved.

use nalgebra_sparse::io::MatrixMarketError;

/// Why a matrix could not be read or solved. Lines, rows and columns count from 1.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file could not be read.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// The text is not Matrix Market.
    #[error("malformed Matrix Market file: {}", .0.message())]
    Malformed(#[from] MatrixMarketError),
    /// A line is not what its place in the file calls for.
    #[error("malformed Matrix Market file: line {line}: expected {expected}, found {found:?}")]
    BadLine {
        /// Where it is.
        line: usize,
        /// What belongs there.
        expected: String,
        /// What stands there.
        found: String,
    },
    /// The text stops before it gives the size of the matrix.
    #[error("malformed Matrix Market file: it ends before the size of the matrix")]
    NoSizes,
    /// The matrix has this many rows and columns.
    #[error("the matrix is not square: it has {0} rows and {1} columns")]
    NotSquare(usize, usize),
    /// The matrix has no rows.
    #[error("the matrix is empty")]
    Empty,
    /// The entry in this row and column is NaN or infinite.
    #[error("entry ({0}, {1}) is not a finite number")]
    NotFinite(usize, usize),
    /// The entry in this row and column differs from its mirror image.
    #[error("the matrix is not symmetric: entry ({0}, {1}) differs from entry ({1}, {0})")]
    NotSymmetric(usize, usize),
    /// The matrix has this many rows, but only that many entries.
    #[error("the matrix is not positive definite: {1} entries cannot fill a diagonal of {0}")]
    TooFewEntries(usize, usize),
    /// The diagonal entry of this row is missing, zero or negative.
    #[error("the matrix is not positive definite: diagonal entry ({0}, {0}) is not positive")]
    BadDiagonal(usize),
    /// The solver met a direction `p` in which `p·A·p` is not positive.
    #[error("the matrix is not positive definite: it is indefinite or singular")]
    Indefinite,
    /// A sum of products overflowed or underflowed.
    #[error("the entries are too large or too small for 64-bit floats: scale the matrix")]
    OutOfRange,
    /// The residual was still too large after this many iterations.
    #[error("no convergence in {0} iterations: the matrix is singular or too ill-conditioned")]
    NoConvergence(usize),
}
