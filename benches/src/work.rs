//! The loops that are timed: their data, and a digest of their result.

use std::fmt;
use std::hint::black_box;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

use examples::{Matrix, Sums, TOLERANCE};
use fastrand::Rng;

use crate::kernels::{self, SIDE, Spin};
use crate::profile::{Profile, Shape};
use crate::runtime::{Runtime, Serial, write_rows};

/// Why a [`Job`] is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// To be timed. What it returns means nothing.
    Timed,
    /// To be checked. It returns a digest of the result, which is the same on every runtime.
    Checked,
}

/// Work with its data, ready to be run again and again.
pub type Job<'a> = Box<dyn FnMut(Pass) -> u64 + 'a>;

/// The length of the rows of softmax and layer-norm.
const WIDTH: usize = 256;

/// Something to time.
#[derive(Clone, Debug)]
pub enum Work {
    /// A block loop over this many items, whose body does nothing.
    Empty(usize),
    /// A synthetic loop, item by item.
    Items(Profile),
    /// A synthetic loop, block by block.
    Blocks(Profile),
    /// A synthetic reduction.
    Reduce(Profile),
    /// This many outer items, each of which runs the synthetic loop.
    Nested(usize, Profile),
    /// Synthetic loops in a row, behind one `dyn` call site, and a description of them.
    Changing(&'static str, Vec<Profile>),
    /// `y += a·x` on this many floats.
    Axpy(usize),
    /// A dot product of this many floats.
    Dot(usize),
    /// Softmax on this many rows.
    Softmax(usize),
    /// Layer normalisation on this many rows.
    LayerNorm(usize),
    /// A five-point stencil on a square of this side.
    Stencil(usize),
    /// This many products of small matrices.
    Products(usize),
    /// A sparse matrix of this many uneven rows, times a vector.
    Sparse(usize),
    /// The solver on a Poisson problem of this side.
    Poisson(u16),
    /// The solver on a Matrix Market file.
    Solve(PathBuf),
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty(len) => write!(f, "empty {len}"),
            Self::Items(profile) => write!(f, "for_each {profile}"),
            Self::Blocks(profile) => write!(f, "for_each_block {profile}"),
            Self::Reduce(profile) => write!(f, "reduce {profile}"),
            Self::Nested(outer, profile) => write!(f, "nested {outer} x {profile}"),
            Self::Changing(what, loops) => write!(f, "dyn, {} loops, {what}", loops.len()),
            Self::Axpy(len) => write!(f, "axpy {len}"),
            Self::Dot(len) => write!(f, "dot {len}"),
            Self::Softmax(rows) => write!(f, "softmax {rows} x {WIDTH}"),
            Self::LayerNorm(rows) => write!(f, "layer-norm {rows} x {WIDTH}"),
            Self::Stencil(side) => write!(f, "stencil {side} x {side}"),
            Self::Products(count) => write!(f, "matmul {count} of {SIDE} x {SIDE}"),
            Self::Sparse(rows) => write!(f, "spmv {rows} uneven rows"),
            Self::Poisson(side) => write!(f, "Poisson {side} x {side}"),
            Self::Solve(path) => write!(f, "{}", path.file_name().unwrap_or_default().display()),
        }
    }
}

impl Work {
    /// Makes the data. Inner loops are plain code on a runtime that does not allow `nesting`.
    ///
    /// # Panics
    ///
    /// If a matrix cannot be read or solved.
    pub fn prepare<'a>(&self, on: &'a impl Runtime, nesting: bool) -> Job<'a> {
        match *self {
            Self::Empty(len) => spin(vec![0; len], move |spin| on.blocks(len, |b| spin.skip(b))),
            Self::Items(p) => spin(p.steps(), move |spin| on.items(p.len, |i| spin.item(i))),
            Self::Blocks(p) => spin(p.steps(), move |spin| spin_blocks(on, spin, 0, p.len)),
            Self::Reduce(p) => {
                let spin = timed_spin(p.steps());
                Box::new(move |_| on.sum(p.len, |b| Sums(spin.block(b), 0.0)).0.to_bits())
            }
            Self::Nested(outer, p) => spin(p.steps().repeat(outer), move |spin| {
                on.items(outer, |i| match nesting {
                    true => spin_blocks(on, spin, i * p.len, p.len),
                    false => spin_blocks(&Serial, spin, i * p.len, p.len),
                });
            }),
            Self::Changing(_, ref loops) => changing(on, loops.clone()),
            Self::Axpy(len) => {
                let x = floats(len);
                fill(len, move |y| on.write(y, |b, y| kernels::axpy(&x[b], y)))
            }
            Self::Dot(len) => {
                let (x, y) = (floats(len), floats(len + 1));
                let part = move |b: Range<usize>| kernels::dot(&x[b.clone()], &y[1..][b]);
                Box::new(move |_| on.sum(len, |b| Sums(part(b).into(), 0.0)).0.to_bits())
            }
            Self::Softmax(count) => rows(on, count, WIDTH, kernels::softmax),
            Self::LayerNorm(count) => rows(on, count, WIDTH, kernels::layer_norm),
            Self::Stencil(side) => rows(on, side, side, kernels::stencil),
            Self::Products(count) => rows(on, count, SIDE * SIDE, kernels::square_matrices),
            Self::Sparse(count) => sparse(on, count),
            Self::Poisson(side) => solve(on, Matrix::poisson(side)),
            Self::Solve(ref path) => solve(on, examples::read_matrix_market(path).unwrap()),
        }
    }
}

fn digest(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, |hash, value| hash.wrapping_mul(31).wrapping_add(value))
}

/// Small whole numbers of both signs, whose sums are exact in any order.
fn floats(len: usize) -> Vec<f32> {
    let mut random = Rng::with_seed(1);
    let period: Vec<f32> = (0..1021).map(|_| random.i8(-1..=1).into()).collect();
    let mut floats = period.repeat(len.div_ceil(period.len()));
    floats.truncate(len);
    floats
}

fn timed_spin(steps: Vec<u32>) -> Spin {
    let visits = Vec::new();
    Spin { steps, visits }
}

/// A job on synthetic items. The digest is of how often each ran.
fn spin<'a>(steps: Vec<u32>, run: impl Fn(&Spin) + 'a) -> Job<'a> {
    let mut spin = timed_spin(steps);
    Box::new(move |pass| {
        if pass == Pass::Timed {
            run(&spin);
            return 0;
        }
        spin.visits.resize_with(spin.steps.len(), AtomicU64::default);
        run(&spin);
        digest(spin.visits.drain(..).map(AtomicU64::into_inner))
    })
}

fn spin_blocks(on: &impl Runtime, spin: &Spin, first: usize, len: usize) {
    on.blocks(len, |block| {
        spin.block(first + block.start..first + block.end);
    });
}

fn changing(on: &impl Runtime, loops: Vec<Profile>) -> Job<'_> {
    #[inline(never)]
    fn call_site(on: &impl Runtime, len: usize, body: &(dyn Fn(Range<usize>) + Sync)) {
        on.blocks(len, body);
    }
    spin(loops.iter().flat_map(Profile::steps).collect(), move |spin| {
        let mut first = 0;
        for profile in &loops {
            let body =
                |block: Range<usize>| spin_blocks(&Serial, spin, first + block.start, block.len());
            call_site(on, profile.len, black_box(&body));
            first += profile.len;
        }
    })
}

/// A job that writes `len` floats. The digest is of their bits.
fn fill<'a>(len: usize, run: impl Fn(&mut [f32]) + 'a) -> Job<'a> {
    let mut out = vec![1.0; len];
    Box::new(move |pass| {
        if pass == Pass::Timed {
            run(&mut out);
            return 0;
        }
        out.fill(-7.0);
        run(&mut out);
        digest(out.iter().map(|x| x.to_bits().into()))
    })
}

/// A job that makes each row from the input at that row. A stencil may read two rows further.
fn rows<'a>(
    on: &'a impl Runtime,
    count: usize,
    width: usize,
    kernel: impl Fn(&[f32], usize, &mut [f32]) + Sync + 'a,
) -> Job<'a> {
    let input = floats((count + 2) * width);
    fill(count * width, move |out| {
        write_rows(on, out, width, |rows, out| {
            kernel(&input[rows.start * width..], width, out);
        });
    })
}

fn sparse(on: &impl Runtime, rows: usize) -> Job<'_> {
    // Sixteen entries a row on average, near the diagonal.
    let lengths = Profile::new(rows, rows as f64 * 0.016, Shape::Scattered(1)).steps();
    let mut random = Rng::with_seed(1);
    let (mut starts, mut entries) = (vec![0], Vec::new());
    for (row, length) in (0..).zip(lengths) {
        entries.extend((0..length).map(|_| (row + random.u32(..1024), random.f32())));
        starts.push(entries.len());
    }
    let x = floats(rows + 1024);
    fill(rows, move |out| {
        on.write(out, |rows, out| {
            kernels::sparse_product(&starts[rows.start..], &entries, &x, out);
        });
    })
}

/// The bits depend on the order of summation, so the digest only says that the residual is small.
fn solve(on: &impl Runtime, matrix: Matrix) -> Job<'_> {
    let rhs = matrix.row_sums();
    let mut last = None;
    Box::new(move |pass| {
        if pass == Pass::Timed {
            last = None;
        }
        let solution =
            last.get_or_insert_with(|| examples::solve(&on.loops(), &matrix, &rhs).unwrap());
        (pass == Pass::Checked && matrix.relative_residual(&solution.x, &rhs) < 2.0 * TOLERANCE)
            .into()
    })
}
