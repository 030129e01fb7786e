//! What a model declares of its inputs and outputs, and the check of what a caller gives.

use std::collections::HashMap;
use std::fmt;

use samebits::{CpuBackend, Recorder, TensorOps, TypedTensor};

use crate::array::{Array, Data, Item, map_tensor};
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
    /// Any length. Axes of one name usually have the same, but need not.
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
    /// Whether it is a [`Value::Sequence`] of such tensors.
    pub is_sequence: bool,
    /// Whether it may be [`Value::Absent`].
    pub is_optional: bool,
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

    /// What stands for it when it is not given.
    pub(crate) fn left_out(&self) -> Result<Item> {
        match self.is_optional {
            true => Ok(Item::Absent),
            false => Err(self.refusal(format!("expected {self}, found nothing"))),
        }
    }

    pub(crate) fn is_tensor(&self) -> bool {
        !self.is_sequence && !self.is_optional
    }

    /// Checks what a caller gives, and holds it as the declared type is held.
    pub(crate) fn admit(&self, value: &Value) -> Result<Item> {
        match value {
            Value::Absent if self.is_optional => Ok(Item::Absent),
            Value::Sequence(values) if self.is_sequence => values
                .iter()
                .map(|value| Ok(self.admit_tensor(value)?.widened(&CpuBackend)))
                .collect::<Result<_>>()
                .map(Item::Sequence),
            _ if self.is_sequence => {
                Err(self.refusal(format!("expected {self}, found no sequence")))
            }
            _ => self.admit_tensor(value).map(Item::Tensor),
        }
    }

    fn admit_tensor(&self, value: &Value) -> Result<Array> {
        let wanted = self.data_type;
        let mismatch = |found: &str| Err(self.refusal(format!("expected {wanted}, found {found}")));
        let data = match value {
            Value::Float(tensor) if wanted == DataType::Float64 => {
                Data::Double(CpuBackend.cast(tensor))
            }
            Value::Float(tensor) if wanted.is_float() => tensor.clone().into(),
            Value::Double(tensor) if wanted == DataType::Float64 => {
                Data::Double((**tensor).clone())
            }
            // Every value fits these, so none is read, and they may be recorded.
            Value::Long(bits) if matches!(wanted, DataType::Int64 | DataType::Uint64) => {
                bits.clone().into()
            }
            Value::Int(tensor) if wanted == DataType::Int32 => tensor.clone().into(),
            Value::Int(tensor) if wanted.is_integer() => self.admit_integers(tensor)?,
            Value::Long(tensor) if wanted.is_integer() => self.admit_integers(tensor)?,
            Value::Byte(bytes) if wanted.is_integer() && wanted.range().contains(&255) => {
                return Ok(Array {
                    bytes: Some(bytes.clone()),
                    ..self.without_values(bytes.shape())?
                });
            }
            Value::Bool(tensor) if wanted == DataType::Bool => tensor.clone().into(),
            Value::Float(_) => return mismatch("floats"),
            Value::Double(_) => return mismatch("float64"),
            Value::Int(_) | Value::Long(_) => return mismatch("integers"),
            Value::Byte(_) => return mismatch("bytes"),
            Value::Bool(_) => return mismatch("bools"),
            Value::Sequence(_) => return mismatch("a sequence"),
            Value::Absent => return mismatch("an empty optional"),
        };
        self.check_shape(data.shape())?;
        Ok(Array::new(data, wanted))
    }

    fn admit_integers<T: samebits::Number + Into<i128>>(
        &self,
        tensor: &TypedTensor<T>,
    ) -> Result<Data> {
        let range = self.data_type.range();
        if let Some(value) =
            tensor.try_data()?.iter().find(|&&value| !range.contains(&value.into()))
        {
            return Err(self.refusal(format!("{value} does not fit {}", self.data_type)));
        }
        Ok(match self.data_type.exceeds_i32() {
            true => Data::Long(CpuBackend.cast(tensor)),
            false => Data::Int(CpuBackend.cast(tensor)),
        })
    }

    /// An input that has a shape and no values, to compile for.
    pub(crate) fn placeholder(&self, shape: &[usize]) -> Result<Item> {
        if self.is_sequence {
            return Err(self.refusal("a sequence has no one shape to prepare for".into()));
        }
        self.without_values(shape).map(Item::Tensor)
    }

    fn without_values(&self, shape: &[usize]) -> Result<Array> {
        self.check_shape(shape)?;
        let like = Array::integer(0, self.data_type).data;
        let data = map_tensor!(like, |_tensor| Recorder::new().input("", shape)?);
        Ok(Array::new(data, self.data_type))
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        limits::ELEMENTS.check_shape(shape).map_err(|error| self.refusal(error.to_string()))?;
        let fits = |(axis, len): (&Dimension, &usize)| !matches!(axis, Dimension::Fixed(fixed) if fixed != len);
        match &self.shape {
            Some(axes) if axes.len() != shape.len() || !axes.iter().zip(shape).all(fits) => {
                Err(self.refusal(format!("expected {self}, found shape {shape:?}")))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_optional {
            f.write_str("optional ")?;
        }
        if self.is_sequence {
            f.write_str("sequence of ")?;
        }
        let Some(shape) = &self.shape else { return write!(f, "{} of any shape", self.data_type) };
        let axes = shape.iter().map(|axis| match axis {
            Dimension::Fixed(len) => len.to_string(),
            Dimension::Symbolic(name) => name.escape_debug().to_string(),
            Dimension::Unknown => "?".into(),
        });
        write!(f, "{} [{}]", self.data_type, axes.collect::<Vec<_>>().join(", "))
    }
}

/// What was given for each of `inputs`, in their order.
pub fn in_order<'a, T>(
    inputs: &[&Signature],
    given: &'a [(&str, T)],
) -> Result<Vec<Option<&'a T>>> {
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
    Ok(inputs.iter().map(|input| places[&*input.name]).collect())
}
