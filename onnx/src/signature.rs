//! What a model declares of its inputs and outputs, and the check of what a caller gives.

use std::collections::HashMap;
use std::fmt;

use crate::data_type::DataType;
use crate::error::{Error, Result};
use crate::limits;
use crate::value::Value;

/// The length of an axis, as declared.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dimension {
    /// This length.
    #[doc(alias = "dim_value")]
    Fixed(usize),
    /// Any length, which axes of the same name share.
    #[doc(alias = "dim_param")]
    Symbolic(String),
    /// Any length.
    Unknown,
}

/// An input or an output of a [`Model`](crate::Model). It prints as `float32 [batch, 3, 224, 224]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("NodeArg", "ValueInfoProto"))]
pub struct Signature {
    /// Its name in the graph.
    pub name: String,
    /// Its element type.
    pub data_type: DataType,
    /// Its axes, unless even their number is open.
    pub shape: Option<Vec<Dimension>>,
}

impl Signature {
    /// Its shape, if no part of that is open.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        let fixed =
            |axis: &Dimension| if let &Dimension::Fixed(len) = axis { Some(len) } else { None };
        self.shape.as_ref()?.iter().map(fixed).collect()
    }

    fn refusal(&self, reason: String) -> Error {
        Error::Input { name: self.name.clone(), reason }
    }

    pub(crate) fn check_type(&self, value: &Value) -> Result<()> {
        let (fits, found) = match value {
            Value::Float(_) => (self.data_type.is_float(), "floats"),
            Value::Int(_) => (self.data_type.is_integer(), "integers"),
            Value::Bool(_) => (self.data_type == DataType::Bool, "bools"),
        };
        if !fits {
            return Err(self.refusal(format!("expected {}, found {found}", self.data_type)));
        }
        let Value::Int(tensor) = value else { return Ok(()) };
        let range = self.data_type.range();
        match tensor.try_data()?.iter().find(|value| !range.contains(value)) {
            Some(value) => Err(self.refusal(format!("{value} does not fit {}", self.data_type))),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = &self.shape else { return write!(f, "{} of any shape", self.data_type) };
        let axes = shape.iter().map(|axis| match axis {
            Dimension::Fixed(len) => len.to_string(),
            Dimension::Symbolic(name) => name.escape_debug().to_string(),
            Dimension::Unknown => "?".into(),
        });
        write!(f, "{} [{}]", self.data_type, axes.collect::<Vec<_>>().join(", "))
    }
}

/// What was given for each input, in the model's order.
pub fn in_order<'a, T>(inputs: &[Signature], given: &'a [(&str, T)]) -> Result<Vec<&'a T>> {
    let mut places: HashMap<_, _> = inputs.iter().map(|input| (&*input.name, None)).collect();
    for (name, item) in given {
        let refusal = |reason| Err(Error::Input { name: name.to_string(), reason });
        match places.get_mut(name) {
            Some(place @ None) => *place = Some(item),
            Some(_) => return refusal("it is given twice".into()),
            None => {
                let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
                return refusal(format!("the model has no such input, only {names:?}"));
            }
        }
    }
    let find = |input: &Signature| {
        places[&*input.name]
            .ok_or_else(|| input.refusal(format!("expected {input}, found nothing")))
    };
    inputs.iter().map(find).collect()
}

pub fn check_shapes(inputs: &[Signature], shapes: &[Vec<usize>]) -> Result<()> {
    let mut symbols = HashMap::new();
    for (input, shape) in inputs.iter().zip(shapes) {
        limits::ELEMENTS.check_shape(shape).map_err(|error| input.refusal(error.to_string()))?;
        let Some(declared) = &input.shape else { continue };
        let refusal =
            |note| Err(input.refusal(format!("expected {input}, found shape {shape:?}{note}")));
        if declared.len() != shape.len() {
            return refusal(String::new());
        }
        for (axis, len) in declared.iter().zip(shape) {
            match axis {
                Dimension::Fixed(fixed) if fixed != len => return refusal(String::new()),
                Dimension::Symbolic(name) => {
                    let (first, owner) = *symbols.entry(name).or_insert((len, &input.name));
                    if first != len {
                        return refusal(format!(", but {name:?} is {first} in {owner:?}"));
                    }
                }
                _ => {}
            }
        }
    }
    Ok(())
}
