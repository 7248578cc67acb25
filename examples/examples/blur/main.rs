//! Blurs a PNG image: tiles, scratch buffers and a progress bar.
//!
//! `cargo run --release --example blur INPUT.png OUTPUT.png [SIGMA]`

mod filter;
mod image;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use image::Image;
use indicatif::ProgressBar;

const USAGE: &str = "usage: blur INPUT.png OUTPUT.png [SIGMA]

Applies a Gaussian blur of SIGMA pixels: from 0.1 to 50, and 3 by default.";

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let outcome = match arguments.as_slice() {
        [flag] if matches!(flag.to_str(), Some("-h" | "--help")) => Ok(USAGE.into()),
        [input, output] => run(input, output, "3"),
        [input, output, sigma] => run(input, output, &sigma.to_string_lossy()),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(report) => {
            println!("{report}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(input: &Path, output: &Path, sigma: &str) -> Result<String, String> {
    let Ok(sigma @ 0.1..=50.0) = sigma.trim().parse::<f32>() else {
        return Err(format!("SIGMA must be a number from 0.1 to 50, and is {sigma:?}"));
    };
    let about = |path: &Path, error: image::Error| format!("{}: {error}", path.display());
    let read = || Image::decode(std::io::BufReader::new(fs::File::open(input)?));
    let mut image = read().map_err(|error| about(input, error))?;

    let (start, progress) = (Instant::now(), ProgressBar::no_length());
    image.samples = filter::blur(&image, sigma, &progress);
    progress.finish_and_clear();
    let time = start.elapsed();

    let write = || Ok(fs::write(output, image.encode()?)?);
    write().map_err(|error| about(output, error))?;
    let ([height, width], threads) = (image.shape(), parallel::threads());
    Ok(format!(
        "{width} x {height} pixels in {time:.1?}; {}, threads: {threads}",
        parallel::BACKEND
    ))
}

#[test]
fn errors_name_their_cause() {
    let source = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
    let nowhere = source.join("missing.png");
    for (input, sigma, cause) in [
        (source, "3", "Cargo.toml: not a valid PNG"),
        (&nowhere, "3", "missing.png: "),
        (source, "NaN", "SIGMA must be"),
        (source, "0", "SIGMA must be"),
    ] {
        let error = run(input, &nowhere, sigma).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
