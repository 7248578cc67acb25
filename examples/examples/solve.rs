//! Solves `A·x = A·1` by conjugate gradients: thousands of short loops and reductions.
//!
//! `cargo run --release --example solve [FILE.mtx]`

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use examples::{Error, Loops, Matrix, Parallel, Serial, check_definite, read_matrix_market, solve};

const USAGE: &str = "usage: solve [FILE.mtx]

Solves A·x = A·1 for the symmetric positive definite matrix in a Matrix Market file,
or else for a Poisson problem.";

const POISSON_SIDE: u16 = 128;

/// Timing stops after this many rounds, or after the round that passes `PATIENCE`.
const ROUNDS: usize = 7;
const PATIENCE: Duration = Duration::from_secs(3);

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let (name, matrix) = match arguments.as_slice() {
        [] => (
            format!("Poisson, {POISSON_SIDE} x {POISSON_SIDE} grid"),
            Ok(Matrix::poisson(POISSON_SIDE)),
        ),
        [flag] if matches!(flag.to_str(), Some("-h" | "--help")) => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        [path] => (path.display().to_string(), read_matrix_market(path)),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match matrix.and_then(|matrix| report(&name, &matrix)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {name}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn report(name: &str, matrix: &Matrix) -> Result<(), Error> {
    check_definite(&Parallel, matrix)?;
    let rhs = matrix.row_sums();
    let solution = solve(&Parallel, matrix, &rhs)?;
    let residual = matrix.relative_residual(&solution.x, &rhs);

    println!("matrix: {name}");
    println!("size: {} rows, {} entries", matrix.rows(), matrix.entries());
    println!("backend: {}", parallel::BACKEND);
    println!("threads: {}", parallel::threads());
    println!("iterations: {}", solution.iterations);
    println!("residual: {residual:.3e}");
    println!("checksum: {:016x}", solution.checksum());

    // The two take turns, so that both meet the same state of the machine.
    let start = Instant::now();
    let (mut ours, mut serial) = (Vec::new(), Vec::new());
    while ours.len() < ROUNDS && start.elapsed() < PATIENCE {
        serial.push(milliseconds(&Serial, matrix, &rhs)?);
        ours.push(milliseconds(&Parallel, matrix, &rhs)?);
    }
    let runs = ours.len();
    let (ours, serial) = (median(ours), median(serial));
    println!("time: {ours:.3} ms (median of {runs})");
    println!("serial time: {serial:.3} ms");
    println!("speed-up: {:.2}x", serial / ours);
    Ok(())
}

fn milliseconds(loops: &impl Loops, matrix: &Matrix, rhs: &[f64]) -> Result<f64, Error> {
    let start = Instant::now();
    solve(loops, matrix, rhs)?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
