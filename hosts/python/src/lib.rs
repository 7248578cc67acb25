//! A Python extension module with a parallel kernel over NumPy arrays.

use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyImportError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// The dot product of two contiguous float64 vectors. Other Python threads run meanwhile.
#[pyfunction]
fn dot(
    py: Python<'_>,
    x: PyReadonlyArray1<'_, f64>,
    y: PyReadonlyArray1<'_, f64>,
) -> PyResult<f64> {
    let (x, y) = (x.as_slice()?, y.as_slice()?);
    if x.len() != y.len() {
        let message = format!("the vectors have lengths {} and {}", x.len(), y.len());
        return Err(PyValueError::new_err(message));
    }
    let leaf = |(x, y): (&[f64], &[f64])| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    Ok(py.detach(|| parallel::reduce((x, y), leaf, |left, right| left + right).unwrap_or(0.0)))
}

/// The most threads that a kernel called here may use.
#[pyfunction]
fn threads() -> usize {
    parallel::threads()
}

/// The backend, the threads and the OpenMP runtimes of this process, for a bug report.
#[pyfunction]
fn info() -> String {
    parallel::info().to_string()
}

/// A handle to the manager that answers for this module's threads.
#[pyclass(frozen)]
struct ExecutorManager(parallel::ExecutorManager);

#[pymethods]
impl ExecutorManager {
    #[new]
    fn new() -> Self {
        Self(parallel::ExecutorManager::shared())
    }

    /// Tells the threads to exit, without waiting. The next kernel starts new ones.
    fn terminate(&self, py: Python<'_>) {
        py.detach(|| self.0.terminate());
    }

    /// Ends the threads, and returns how many stay because an OpenMP runtime keeps them.
    fn blocking_terminate(&self, py: Python<'_>) -> PyResult<usize> {
        let terminated = py.detach(|| self.0.blocking_terminate());
        Ok(terminated.map_err(|error| PyRuntimeError::new_err(error.to_string()))?.kept)
    }

    /// Whether dropping the last handle acts as `blocking_terminate`.
    #[getter]
    fn force_terminate(&self) -> bool {
        self.0.force_terminate()
    }

    #[setter]
    fn set_force_terminate(&self, force: bool) {
        self.0.set_force_terminate(force);
    }
}

/// Parallel kernels over NumPy arrays.
#[pymodule]
fn example_extension(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // threadpoolctl only limits an OpenMP runtime that is loaded already.
    parallel::init().map_err(|error| PyImportError::new_err(error.to_string()))?;
    module.add("BACKEND", parallel::BACKEND.to_string())?;
    module.add_function(wrap_pyfunction!(dot, module)?)?;
    module.add_function(wrap_pyfunction!(threads, module)?)?;
    module.add_function(wrap_pyfunction!(info, module)?)?;
    module.add_class::<ExecutorManager>()
}
