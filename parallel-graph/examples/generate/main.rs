//! Continues a text with a language model, taking the likeliest token each time.
//!
//! Every step has a new shape, as the cache grows. All run on one plan.

mod decoder;

use decoder::{Decoder, likeliest};
use parallel_graph::{BoxError, Graph, Model, Registry};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use tokenizers::{DecodeOptions, EncodeOptions};

const USAGE: &str = "usage: generate MODEL.onnx TOKENIZER.json PROMPT [--devices a,b] [--tokens COUNT] [--stop TOKEN]";

fn run() -> Result<(), BoxError> {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let devices: Option<String> = arguments.opt_value_from_str("--devices")?;
    let limit: usize = arguments.opt_value_from_str("--tokens")?.unwrap_or(64);
    let stop: String = arguments.opt_value_from_str("--stop")?.unwrap_or("<|im_end|>".into());
    let [model, vocabulary, prompt] = <[_; 3]>::try_from(arguments.finish())
        .map_err(|rest| format!("expected 3 arguments, got {rest:?}; {USAGE}"))?;
    let prompt = prompt.into_string().map_err(|_| "the prompt is not UTF-8")?;
    let vocabulary = PathBuf::from(vocabulary);

    let tokenizer =
        tokenizers::from_file(&vocabulary).map_err(|e| format!("{}: {e}", vocabulary.display()))?;
    let encode = |text: &str| -> Result<Vec<i64>, BoxError> {
        let encodings = tokenizer.encode(text, &EncodeOptions::default()).wait()?;
        Ok(encodings[0].ids().iter().map(|&id| id.into()).collect())
    };
    let (mut tokens, stop) = (encode(&prompt)?, encode(&stop)?);
    if tokens.is_empty() {
        return Err("the prompt has no tokens".into());
    }
    let builder = Model::builder(Graph::load(&model)?);
    let model = builder.devices(devices.as_deref().unwrap_or("tract")).build(&Registry::new())?;
    let mut decoder = Decoder::new(model.graph())?;

    let (mut generated, mut printed, mut times) = (Vec::new(), 0, Vec::new());
    print!("{prompt}");
    while generated.len() < limit {
        let start = Instant::now();
        tokens = vec![likeliest(&decoder.step(&model, &tokens)?["logits"])?];
        times.push(start.elapsed());
        if tokens == stop {
            break;
        }
        generated.push(u32::try_from(tokens[0])?);
        // A character may span tokens, so the text is printed only up to an incomplete one.
        let text = tokenizer.decode(&generated, &DecodeOptions::default())?;
        let whole = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        write!(std::io::stdout(), "{}", whole.get(printed..).unwrap_or_default())?;
        std::io::stdout().flush()?;
        printed = printed.max(whole.len());
    }
    println!();
    times.sort();
    if let Some(median) = times.get(times.len() / 2) {
        let (steps, compiled) = (times.len(), model.cache_stats().misses);
        eprintln!("{steps} steps, median {median:.1?}; plans compiled: {compiled}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
