//! One call of one operation, and typed access to its arguments.

use std::collections::BTreeMap;
use std::fmt;

use samebits::{Element, Padding, PerAxis, Tensor, TypedTensor};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use super::Value;

/// An operation with its arguments.
#[derive(Clone)]
pub struct Case {
    /// `operation` or `operation/label`.
    pub name: String,
    /// The name of the `Backend` or `BackwardOps` method.
    pub op: String,
    /// The arguments that are not tensors. One that is left out keeps the library's default.
    pub options: Map<String, Json>,
    /// The tensors, by argument name.
    pub inputs: BTreeMap<String, Value>,
}

impl Case {
    /// A case with no arguments yet. `name` is `operation` or `operation/label`.
    pub fn new(name: &str) -> Self {
        let op = name.split_once('/').map_or(name, |(op, _)| op);
        Self { name: name.into(), op: op.into(), options: Map::new(), inputs: BTreeMap::new() }
    }

    /// A case with the `name` and `options` of a JSON object, and no inputs yet.
    pub fn from_json(entry: &Json) -> Self {
        let name = entry["name"].as_str().expect("a case has a name");
        let options = entry["options"].as_object().cloned().unwrap_or_default();
        Self { options, ..Self::new(name) }
    }

    /// The same arguments given to another operation.
    pub fn for_op(self, op: &str) -> Self {
        Self { op: op.into(), ..self }
    }

    /// Adds or replaces an input.
    pub fn with(mut self, name: &str, input: impl Into<Value>) -> Self {
        self.inputs.insert(name.into(), input.into());
        self
    }

    /// Adds or replaces an option.
    pub fn set(mut self, name: &str, option: impl Into<Json>) -> Self {
        self.options.insert(name.into(), option.into());
        self
    }

    /// An input that must be there.
    pub fn input(&self, name: &str) -> &Value {
        self.inputs.get(name).unwrap_or_else(|| panic!("{self:?} lacks the input {name}"))
    }

    /// An f32 input that must be there.
    pub fn tensor(&self, name: &str) -> &Tensor {
        self.input(name).float()
    }

    /// An input that must be there, and be of this type.
    pub fn typed<T: Element>(&self, name: &str) -> &TypedTensor<T> {
        self.input(name).typed()
    }

    /// An f32 input that may be left out.
    pub fn optional_tensor(&self, name: &str) -> Option<&Tensor> {
        self.inputs.get(name).map(Value::float)
    }

    /// An option that must be there.
    pub fn option<T: DeserializeOwned>(&self, name: &str) -> T {
        self.optional(name).unwrap_or_else(|| panic!("{self:?} lacks the option {name}"))
    }

    /// An option that may be left out.
    pub fn optional<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let parsed = T::deserialize(self.options.get(name)?);
        Some(parsed.unwrap_or_else(|error| panic!("{self:?}, option {name}: {error}")))
    }

    /// An option that names one of `choices`.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        let chosen = self.options.get(name)?;
        let found = choices.iter().find(|(choice, _)| chosen == choice);
        Some(found.unwrap_or_else(|| panic!("{self:?} has an unknown {name}")).1)
    }

    /// An option that is one number for all axes, or a list with one for each.
    pub(super) fn per_axis(&self, name: &str) -> Option<PerAxis> {
        Some(match self.options.get(name)? {
            Json::Array(_) => self.option::<Vec<usize>>(name).as_slice().into(),
            _ => self.option::<usize>(name).into(),
        })
    }

    /// One amount, one per axis, `[before, after]` per axis, `"same_upper"` or `"same_lower"`.
    pub(super) fn padding(&self) -> Option<Padding> {
        Some(match self.options.get("padding")? {
            Json::String(mode) if mode == "same_upper" => Padding::SameUpper,
            Json::String(mode) if mode == "same_lower" => Padding::SameLower,
            Json::Array(axes) if axes.iter().any(Json::is_array) => {
                Padding::sides(&self.option::<Vec<(usize, usize)>>("padding"))
            }
            Json::Array(_) => self.option::<Vec<usize>>("padding").as_slice().into(),
            _ => self.option::<usize>("padding").into(),
        })
    }
}

/// One line with shapes in place of values: enough to rebuild a failing case.
impl fmt::Debug for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}(", self.name, self.op)?;
        let inputs = self.inputs.iter().map(|(name, input)| format!("{name} {:?}", input.shape()));
        let options = self.options.iter().map(|(name, option)| format!("{name} = {option}"));
        write!(formatter, "{})", inputs.chain(options).collect::<Vec<_>>().join(", "))
    }
}

/// Calls a builder method if the case has a value for it.
pub(super) fn set_if<O, T>(options: O, value: Option<T>, set: impl FnOnce(O, T) -> O) -> O {
    match value {
        Some(value) => set(options, value),
        None => options,
    }
}
