//! Runs an ONNX model on arrays from a NumPy `.npz` file, keyed by the model's names.

mod npz;

use parallel_graph::{BoxError, Error, Graph, Model, ModelBuilder, Registry, Request};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const USAGE: &str = "usage: run MODEL.onnx INPUTS.npz OUTPUTS.npz [--devices a,b] [--dot FILE] [--subgraphs FOLDER] [--compare c,d] [--failures FOLDER]";

/// The three files, from what is left once the options are taken.
fn files(rest: Vec<OsString>) -> Result<[PathBuf; 3], String> {
    if let Some(option) = rest.iter().find(|word| word.as_encoded_bytes().starts_with(b"--")) {
        return Err(format!("{option:?} is unknown or given twice; {USAGE}"));
    }
    let files = <[_; 3]>::try_from(rest);
    Ok(files.map_err(|rest| format!("expected 3 files, got {rest:?}; {USAGE}"))?.map(PathBuf::from))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn run() -> Result<(), BoxError> {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let devices: Option<String> = arguments.opt_value_from_str("--devices")?;
    let dot: Option<PathBuf> = arguments.opt_value_from_str("--dot")?;
    let subgraphs: Option<PathBuf> = arguments.opt_value_from_str("--subgraphs")?;
    let others: Option<String> = arguments.opt_value_from_str("--compare")?;
    let failures: Option<PathBuf> = arguments.opt_value_from_str("--failures")?;
    let [model, inputs, outputs] = files(arguments.finish())?;
    for written in dot.iter().chain([&outputs]) {
        if [&model, &inputs].iter().any(|read| is_same_file(read, written)) {
            return Err(format!("{} would be overwritten; {USAGE}", written.display()).into());
        }
    }

    let graph = Graph::load(&model).map_err(|error| match error {
        Error::Io { .. } => error.to_string(),
        _ => format!("{}: {error}", model.display()),
    })?;
    let builder = Model::builder(graph).devices(devices.as_deref().unwrap_or("tract"));
    let builder = failures.into_iter().fold(builder, ModelBuilder::save_failures);
    let model = builder.build(&Registry::new())?;
    let arrays = npz::read(&inputs).map_err(|e| format!("{}: {e}", inputs.display()))?;
    let request =
        || arrays.iter().fold(Request::new(), |request, (name, array)| request.input(name, array));
    if let Some(file) = dot {
        let text = model.placement(request())?.to_dot();
        std::fs::write(&file, text).map_err(|e| format!("{}: {e}", file.display()))?;
    }
    if let Some(folder) = subgraphs {
        model.placement(request())?.save_subgraphs(folder)?;
    }

    let results = model.run(request())?;
    npz::write(&outputs, results.iter()).map_err(|e| format!("{}: {e}", outputs.display()))?;
    for report in results.reports() {
        let (subgraph, time) = (&report.subgraph, report.time);
        let (index, device, nodes) = (subgraph.index(), subgraph.device(), subgraph.nodes().len());
        let (up, down) = (report.uploaded, report.downloaded);
        println!(
            "subgraph {index} on {device}: {nodes} nodes, {time:.2?}, {up} bytes up, {down} down"
        );
    }
    results.iter().for_each(|(name, tensor)| println!("{name}: {tensor:?}"));
    if let Some(others) = others {
        if let Some(disagreement) = model.compare(request(), &others)? {
            return Err(disagreement.to_string().into());
        }
        println!("every node agrees with {others}");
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
