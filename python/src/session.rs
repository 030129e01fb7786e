//! Models and sessions.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use samebits::CompileOptions;
use samebits_onnx::{Dimension, Signature, every_backend};

use crate::arrays::{Given, Output, views, with_values};
use crate::backends;
use crate::errors::{InvalidProtobuf, Raised, Result, while_loading};
use crate::process::{ProcessLocal, detached};

/// How often a run takes the GIL to see whether it should stop.
const POLL_PERIOD: Duration = Duration::from_millis(50);

#[derive(IntoPyObject)]
enum Axis {
    Fixed(usize),
    Open(Option<String>),
}

/// The fields of a [`Signature`].
type Declaration = (String, String, Option<Vec<Axis>>, bool, bool);

fn declarations(signatures: &[Signature]) -> Vec<Declaration> {
    let axis = |axis: &Dimension| match axis {
        &Dimension::Fixed(len) => Axis::Fixed(len),
        Dimension::Symbolic(name) => Axis::Open(Some(name.clone())),
        _ => Axis::Open(None),
    };
    let declaration =
        |Signature { name, data_type, shape, is_sequence, is_optional, .. }: &Signature| {
            let shape = shape.as_ref().map(|axes| axes.iter().map(axis).collect());
            (name.clone(), data_type.to_string(), shape, *is_sequence, *is_optional)
        };
    signatures.iter().map(declaration).collect()
}

#[derive(IntoPyObject)]
struct Metadata {
    producer_name: String,
    domain: String,
    version: i64,
    description: String,
    graph_name: String,
    graph_description: String,
    custom_metadata_map: BTreeMap<String, String>,
}

#[pyclass(frozen)]
pub struct Model(samebits_onnx::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || samebits_onnx::Model::load(path).map(Self).map_err(while_loading))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        detached(py, || samebits_onnx::Model::from_bytes(bytes).map(Self).map_err(while_loading))
    }

    fn in_integers(&self) -> Self {
        Self(self.0.in_integers())
    }

    fn qdq_layers(&self) -> usize {
        self.0.qdq_layers()
    }

    fn declarations(&self) -> [Vec<Declaration>; 3] {
        [self.0.inputs(), self.0.overridable_inputs(), self.0.outputs()].map(declarations)
    }

    fn metadata(&self) -> PyResult<Metadata> {
        let own =
            self.0.metadata().map_err(|error| InvalidProtobuf::new_err(error.to_string()))?.clone();
        Ok(Metadata {
            producer_name: own.producer_name,
            domain: own.domain,
            version: own.version,
            description: own.description,
            graph_name: own.graph_name,
            graph_description: own.graph_description,
            custom_metadata_map: own.properties,
        })
    }

    fn verify(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Given)>,
        winograd: bool,
        software_gpus: bool,
    ) -> PyResult<(Vec<String>, Vec<String>)> {
        let views = views(&inputs)?;
        detached(py, || {
            backends::claim_drivers()?;
            let backends = every_backend(|_| software_gpus)?;
            let options = CompileOptions::new().winograd(winograd);
            let digests = with_values(&views, Vec::new(), &|inputs| {
                self.0.verify(inputs, &backends, &options, |_, _| {
                    Python::attach(|py| py.check_signals()).map_err(Raised)
                })
            })?;
            let names = backends.into_iter().map(|(name, _)| name).collect();
            Ok((digests.iter().map(ToString::to_string).collect(), names))
        })
    }
}

#[pyclass(frozen)]
pub struct Session {
    model: samebits_onnx::Model,
    backend: String,
    options: CompileOptions,
    compiled: Mutex<ProcessLocal<Arc<samebits_onnx::Session>>>,
}

impl Session {
    fn compiled(&self) -> Result<Arc<samebits_onnx::Session>> {
        let compile = || {
            let backend = backends::named(&self.backend)?;
            self.model.compile_with(&backend, &self.options).map(Arc::new).map_err(while_loading)
        };
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner).get_or_make(compile).cloned()
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, model: &Model, backend: String, winograd: bool) -> PyResult<Self> {
        let options = CompileOptions::new().winograd(winograd);
        let session = Self {
            model: model.0.clone(),
            backend,
            options,
            compiled: Mutex::new(ProcessLocal::NONE),
        };
        detached(py, || session.compiled().map(drop))?;
        Ok(session)
    }

    /// An exception from a signal's handler or from `poll` ends the run.
    fn run(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Given)>,
        poll: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Output>> {
        let views = views(&inputs)?;
        detached(py, || {
            let (polled, stop) = (Cell::new(Instant::now()), RefCell::new(None));
            let is_cancelled = || {
                if polled.get().elapsed() > POLL_PERIOD && stop.borrow().is_none() {
                    // While the interpreter shuts down, there is nobody to ask.
                    let answer = Python::try_attach(|py| {
                        py.check_signals()?;
                        poll.iter().try_for_each(|poll| poll.call0(py).map(drop))
                    });
                    stop.replace(answer.and_then(PyResult::err));
                    polled.set(Instant::now());
                }
                stop.borrow().is_some()
            };
            let session = self.compiled()?;
            let outputs = with_values(&views, Vec::new(), &|inputs| {
                Ok(session.run_as_declared(inputs, &is_cancelled)?)
            });
            stop.take()
                .map_or(outputs, |error| Err(error.into()))?
                .into_iter()
                .map(Output::of_value)
                .collect()
        })
    }
}
