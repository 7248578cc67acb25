//! Reading Matrix Market files, through `nalgebra-sparse`.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use nalgebra_sparse::io::load_coo_from_matrix_market_str;

use crate::{Error, Matrix};

/// Reads a Matrix Market file of reals or integers, with at most `u32::MAX` rows and entries.
pub fn read_matrix_market(path: &Path) -> Result<Matrix, Error> {
    parse_matrix_market(&encoding_rs::UTF_8.decode(&fs::read(path)?).0)
}

/// Like [`read_matrix_market`], for the text of a file.
pub fn parse_matrix_market(text: &str) -> Result<Matrix, Error> {
    Matrix::from_entries(&load_coo_from_matrix_market_str(&tidy(text)?)?)
}

/// The part of the file that the next line with content belongs to.
#[derive(Clone, Copy)]
enum Part {
    Banner,
    Sizes,
    Entries { rows: u32, columns: u32 },
    DenseValues,
}

/// Rewrites `text`, line for line, in the form that the parser is safe with.
///
/// The parser is strict about where blank lines and comments stand, and will not read integers as
/// reals. It panics on an index that overflows, and takes `5 9.25` for the entry `5 9 .25`.
fn tidy(text: &str) -> Result<String, Error> {
    let mut tidy = String::with_capacity(text.len());
    let mut part = Part::Banner;
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (index, line) in lines.enumerate() {
        let bad = |expected: &str| Error::BadLine {
            line: index + 1,
            expected: expected.to_owned(),
            found: line.chars().take(80).collect(),
        };
        let lowercase = line.to_ascii_lowercase();
        let fields: Vec<&str> = lowercase.split_whitespace().collect();
        let is_comment = fields.first().is_none_or(|field| field.starts_with('%'));
        match (part, fields.as_slice()) {
            (Part::Banner, []) => {}
            (
                Part::Banner,
                [
                    "%%matrixmarket",
                    "matrix",
                    layout @ ("coordinate" | "array"),
                    "real" | "integer",
                    symmetry @ ("general" | "symmetric"),
                ],
            ) => {
                tidy += &format!("%%matrixmarket matrix {layout} real {symmetry}");
                part = Part::Sizes;
            }
            (Part::Banner, _) => {
                return Err(bad(
                    "`%%MatrixMarket matrix coordinate|array real|integer general|symmetric`",
                ));
            }
            (Part::Sizes, _) if is_comment => tidy.push('%'),
            _ if is_comment => {}
            (Part::Sizes, sizes) => {
                let sizes = sizes.iter().map(|size| whole(size, 0..=u32::MAX));
                part = match sizes.collect::<Option<Vec<_>>>().as_deref() {
                    Some(&[rows, columns, _]) => Part::Entries { rows, columns },
                    Some([_, _]) => Part::DenseValues,
                    _ => return Err(bad("counts of rows, columns and entries, each below 2^32")),
                };
                tidy += &fields.join(" ");
            }
            (Part::Entries { rows, columns }, [row, column, value])
                if whole(row, 1..=rows).and(whole(column, 1..=columns)).is_some()
                    && is_finite(value) =>
            {
                tidy += &fields.join(" ");
            }
            (Part::Entries { rows, columns }, _) => {
                return Err(bad(&format!(
                    "a row from 1 to {rows}, a column from 1 to {columns} and a finite number"
                )));
            }
            (Part::DenseValues, [value]) if is_finite(value) => tidy += value,
            (Part::DenseValues, _) => return Err(bad("one finite number")),
        }
        tidy.push('\n');
    }
    match part {
        Part::Banner | Part::Sizes => Err(Error::NoSizes),
        _ => Ok(tidy),
    }
}

fn whole(field: &str, allowed: RangeInclusive<u32>) -> Option<u32> {
    field.parse().ok().filter(|value| allowed.contains(value))
}

fn is_finite(field: &str) -> bool {
    field.parse().is_ok_and(f64::is_finite)
}
