//! A symmetric matrix in compressed sparse rows.

use std::ops::Range;

use nalgebra_sparse::{CooMatrix, CsrMatrix};

use crate::Error;

/// How far mirrored entries may differ, relative to their diagonal entries: rounding, no more.
const ASYMMETRY: f64 = 1e-10;

/// A square, symmetric matrix of finite numbers with a positive diagonal.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    row_starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
    diagonal: Vec<f64>,
}

impl Matrix {
    /// The five-point Laplacian on a grid of `side` by `side` points.
    ///
    /// # Panics
    ///
    /// If `side` is 0.
    pub fn poisson(side: u16) -> Self {
        let side = usize::from(side);
        let rows = side * side;
        let mut entries = CooMatrix::new(rows, rows);
        for row in 0..rows {
            entries.push(row, row, 4.0);
            let left = (row % side > 0).then(|| row - 1);
            for neighbour in left.into_iter().chain(row.checked_sub(side)) {
                entries.push(row, neighbour, -1.0);
                entries.push(neighbour, row, -1.0);
            }
        }
        Self::from_entries(&entries).expect("the grid has at least one point")
    }

    /// Checks and compresses `entries`, adding up those given twice.
    pub(crate) fn from_entries(entries: &CooMatrix<f64>) -> Result<Self, Error> {
        let rows = entries.nrows();
        if rows != entries.ncols() {
            return Err(Error::NotSquare(rows, entries.ncols()));
        }
        if rows == 0 {
            return Err(Error::Empty);
        }
        // Checked first, so that memory follows the size of the file and not what it claims.
        if entries.nnz() < rows {
            return Err(Error::TooFewEntries(rows, entries.nnz()));
        }

        let csr = CsrMatrix::from(entries);
        if let Some((i, j, _)) = csr.triplet_iter().find(|(.., value)| !value.is_finite()) {
            return Err(Error::NotFinite(i + 1, j + 1));
        }
        let at = |i, j| csr.index_entry(i, j).into_value();
        let diagonal: Vec<f64> = (0..rows).map(|i| at(i, i)).collect();
        if let Some(i) = diagonal.iter().position(|&value| value <= 0.0) {
            return Err(Error::BadDiagonal(i + 1));
        }
        for (i, j, value) in csr.triplet_iter() {
            if (value - at(j, i)).abs() > ASYMMETRY * diagonal[i].sqrt() * diagonal[j].sqrt() {
                return Err(Error::NotSymmetric(i + 1, j + 1));
            }
        }

        let (row_starts, columns, values) = csr.disassemble();
        let narrow = |column| u32::try_from(column).expect("both sources keep sizes in 32 bits");
        Ok(Self {
            row_starts,
            columns: columns.into_iter().map(narrow).collect(),
            values,
            diagonal,
        })
    }

    /// The number of rows, and of columns.
    pub fn rows(&self) -> usize {
        self.diagonal.len()
    }

    /// The number of stored entries, in both triangles.
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    /// The diagonal entries.
    pub fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    /// These rows of `A·x`.
    #[inline]
    pub fn product(&self, rows: Range<usize>, x: &[f64]) -> impl Iterator<Item = f64> {
        self.row_starts[rows.start..=rows.end].windows(2).map(move |row| {
            let columns = &self.columns[row[0]..row[1]];
            let values = &self.values[row[0]..row[1]];
            let terms = columns.iter().zip(values);
            terms.map(|(&j, value)| value * x[j as usize]).sum()
        })
    }

    /// `A·1`: the right-hand side whose solution is all ones.
    pub fn row_sums(&self) -> Vec<f64> {
        self.product(0..self.rows(), &vec![1.0; self.rows()]).collect()
    }

    /// `‖rhs − A·x‖ / ‖rhs‖`, computed afresh.
    pub fn relative_residual(&self, x: &[f64], rhs: &[f64]) -> f64 {
        let rows = self.product(0..self.rows(), x).zip(rhs);
        let error: f64 = rows.map(|(ax, b)| (b - ax).powi(2)).sum();
        (error / rhs.iter().map(|b| b * b).sum::<f64>()).sqrt()
    }
}
