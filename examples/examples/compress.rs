//! Compresses a file of any size with gzip: a pipeline with a progress bar.
//!
//! `cargo run --release --example compress INPUT OUTPUT.gz`
//!
//! Each block becomes a member of its own, and `gunzip` joins the members.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use std::{env, iter};

use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::ProgressBar;

const USAGE: &str = "usage: compress INPUT OUTPUT.gz

OUTPUT.gz must not exist.";

const BLOCK: usize = 1 << 20;

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let outcome = match arguments.as_slice() {
        [flag] if matches!(flag.to_str(), Some("-h" | "--help")) => Ok(USAGE.into()),
        [input, output] => run(input, output),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome.inspect(|report| println!("{report}")).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |_| ExitCode::SUCCESS,
    )
}

fn run(input: &Path, output: &Path) -> Result<String, String> {
    let about = |path: &Path, error: io::Error| format!("{}: {error}", path.display());
    let reader = File::open(input).map_err(|error| about(input, error))?;
    let writer = File::create_new(output).map_err(|error| about(output, error))?;

    let size = reader.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let (start, progress) =
        (Instant::now(), size.map_or_else(ProgressBar::no_length, ProgressBar::new));
    let outcome = compress(reader, writer, &progress);
    let (read, time) = (progress.position(), start.elapsed());
    progress.finish_and_clear();
    let written = outcome.map_err(|error| {
        // What has been written would pass for a whole file.
        let _ = std::fs::remove_file(output);
        format!("{} to {}: {error}", input.display(), output.display())
    })?;
    let threads = parallel::threads();
    Ok(format!(
        "{read} bytes to {written} in {time:.1?}; {}, threads: {threads}",
        parallel::BACKEND
    ))
}

/// Returns the bytes written.
fn compress(
    mut input: impl Read,
    mut output: impl Write + Send,
    progress: &ProgressBar,
) -> io::Result<usize> {
    // The last block is the first that is not full. It may be empty, so an empty file has one too.
    let mut more = true;
    let blocks = iter::from_fn(|| {
        more.then(|| {
            let mut block = Vec::with_capacity(BLOCK);
            let outcome = input.by_ref().take(BLOCK as u64).read_to_end(&mut block);
            more = matches!(outcome, Ok(BLOCK));
            outcome.map(|_| block)
        })
    });

    let mut written = 0;
    parallel::try_pipeline(
        blocks,
        |block| -> io::Result<_> {
            let (block, mut encoder) = (block?, GzEncoder::new(Vec::new(), Compression::default()));
            encoder.write_all(&block)?;
            Ok((block.len(), encoder.finish()?))
        },
        |(read, member)| {
            progress.inc(read as u64);
            written += member.len();
            output.write_all(&member)
        },
    )?;
    output.flush().map(|()| written)
}

#[test]
fn the_output_decompresses_to_the_input() {
    for len in [0, 1000, BLOCK, 2 * BLOCK + 1] {
        let input: Vec<u8> = (0..len).map(|index| (index / 5000) as u8).collect();
        let (mut output, mut restored, progress) = (Vec::new(), Vec::new(), ProgressBar::hidden());
        let written = compress(&input[..], &mut output, &progress).unwrap();
        flate2::read::MultiGzDecoder::new(&output[..]).read_to_end(&mut restored).unwrap();
        assert!(restored == input && written == output.len() && progress.position() == len as u64);
    }
}

#[test]
fn a_full_output_stops_an_endless_input() {
    let error = compress(io::repeat(0), &mut [0; 100][..], &ProgressBar::hidden()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::WriteZero);
}
