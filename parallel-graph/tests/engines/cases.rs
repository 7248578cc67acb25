//! Test cases in ONNX's layout: a model, and folders of inputs with their expected outputs.

use parallel_graph::{DType, Element, Error, Graph, Request, Tensor, bf16, f16};
use std::path::{Path, PathBuf};

pub fn data(name: &str) -> PathBuf {
    let folder = std::env::var_os("PARALLEL_GRAPH_DATA").expect("PARALLEL_GRAPH_DATA is set");
    Path::new(&folder).join(name)
}

pub fn sorted_entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    let entries = entries.filter(|entry| entry.file_name().to_str().unwrap().starts_with(prefix));
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub struct DataSet {
    inputs: Vec<(String, Tensor)>,
    pub outputs: Vec<(String, Tensor)>,
}

impl DataSet {
    pub fn load(graph: &Graph, folder: &Path) -> Result<Self, Error> {
        let read = |kind: &str, (index, name): (usize, &str)| {
            let bytes = std::fs::read(folder.join(format!("{kind}_{index}.pb"))).unwrap();
            Ok((name.to_string(), Tensor::from_onnx(&bytes)?))
        };
        let inputs = graph.inputs().iter().map(|input| input.name()).enumerate();
        Ok(Self {
            inputs: inputs.map(|input| read("input", input)).collect::<Result<_, Error>>()?,
            outputs: graph
                .outputs()
                .enumerate()
                .map(|output| read("output", output))
                .collect::<Result<_, Error>>()?,
        })
    }

    pub fn request(&self) -> Request<'static> {
        self.inputs
            .iter()
            .fold(Request::new(), |request, (name, tensor)| request.input(name, tensor))
    }
}

pub fn floats(tensor: &Tensor) -> Option<Vec<f64>> {
    fn widen<T: Element + Into<f64>>(tensor: &Tensor) -> Option<Vec<f64>> {
        Some(tensor.as_slice::<T>().ok()?.iter().map(|&x| x.into()).collect())
    }
    match tensor.dtype() {
        DType::F16 => widen::<f16>(tensor),
        DType::BF16 => widen::<bf16>(tensor),
        // The upper half of an f16. As bits, its several NaNs would differ.
        DType::F8E5M2 => {
            Some(tensor.as_bytes().iter().map(|&x| f16::from_le_bytes([0, x]).into()).collect())
        }
        DType::F32 => widen::<f32>(tensor),
        _ => widen::<f64>(tensor),
    }
}

/// Floats may differ by `absolute + relative * |want|`; anything else must be equal.
pub fn compare(got: &Tensor, want: &Tensor, absolute: f64, relative: f64) -> Result<(), String> {
    let alike = (got.dtype(), got.shape()) == (want.dtype(), want.shape());
    let Some((got, want)) = floats(got).zip(floats(want)).filter(|_| alike) else {
        return if got == want { Ok(()) } else { Err(format!("{got:?} differs from {want:?}")) };
    };
    let close = |a: f64, b: f64| {
        a == b
            || a.is_nan() && b.is_nan()
            || b.is_finite() && (a - b).abs() <= absolute + relative * b.abs()
    };
    match got.iter().zip(&want).find(|&(&a, &b)| !close(a, b)) {
        Some((got, want)) => Err(format!("{got:e} should be {want:e}")),
        None => Ok(()),
    }
}
