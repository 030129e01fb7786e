//! A node's attributes, read by name and type.

use crate::array::Array;
use crate::error::{Error, Result, invalid, require};
use crate::file::{self, ModelFolder, proto};

enum Attribute {
    Float(f32),
    Int(i64),
    Text(Vec<u8>),
    Tensor(Array),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

pub struct Attributes(Vec<(String, Attribute)>);

/// A method that gives the attribute of one type, if it is there.
macro_rules! accessors {
    ($($method:ident: $variant:ident as $type:ty, $expected:literal;)*) => {$(
        pub fn $method(&self, name: &str) -> Result<Option<&$type>> {
            match self.0.iter().find(|(known, _)| known == name) {
                Some((_, Attribute::$variant(value))) => Ok(Some(value)),
                Some(_) => Err(invalid!("the attribute `{name}` must be {}", $expected)),
                None => Ok(None),
            }
        }
    )*};
}

pub fn missing(name: &str) -> Error {
    invalid!("the attribute `{name}` is missing")
}

impl Attributes {
    /// `known` lists the attributes that the operator accepts, separated by spaces.
    pub fn new(
        attributes: Vec<proto::Attribute>,
        known: &str,
        folder: &ModelFolder,
    ) -> Result<Self> {
        let mut all: Vec<(String, Attribute)> = Vec::new();
        for attribute in attributes {
            let name = attribute.name;
            require!(
                known.split_whitespace().any(|known| known == name),
                "the attribute {name:?} is not supported"
            );
            require!(
                all.iter().all(|(other, _)| *other != name),
                "the attribute `{name}` comes twice"
            );
            let value = match (attribute.kind, attribute.t, attribute.sparse_tensor) {
                (1, ..) => Attribute::Float(attribute.f),
                (2, ..) => Attribute::Int(attribute.i),
                (3, ..) => Attribute::Text(attribute.s),
                (4, Some(tensor), _) => Attribute::Tensor(file::dense(&tensor, folder)?),
                (6, ..) => Attribute::Floats(attribute.floats),
                (7, ..) => Attribute::Ints(attribute.ints),
                (11, _, Some(tensor)) => Attribute::Tensor(file::sparse(&tensor, folder)?),
                (kind, ..) => {
                    return Err(invalid!(
                        "the attribute `{name}` has the wrong type, number {kind}"
                    ));
                }
            };
            all.push((name, value));
        }
        Ok(Self(all))
    }

    accessors! {
        float: Float as f32, "a float";
        int: Int as i64, "an integer";
        text: Text as [u8], "a string";
        tensor: Tensor as Array, "a tensor";
        floats: Floats as [f32], "a list of floats";
        ints: Ints as [i64], "a list of integers";
    }

    pub fn float_or(&self, name: &str, default: f32) -> Result<f32> {
        Ok(*self.float(name)?.unwrap_or(&default))
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(*self.int(name)?.unwrap_or(&default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int_or(name, default.into())? != 0)
    }

    /// A number that is not negative. Without a default it must be there.
    pub fn count(&self, name: &str, default: Option<usize>) -> Result<usize> {
        match self.int(name)? {
            Some(&count) => {
                usize::try_from(count).map_err(|_| invalid!("`{name}` cannot be {count}"))
            }
            None => default.ok_or_else(|| missing(name)),
        }
    }

    /// Looks up a string attribute in `choices`. The first choice is the default.
    pub fn choice<T: Clone>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(name)?.unwrap_or(choices[0].0.as_bytes());
        let chosen = choices.iter().find(|(choice, _)| choice.as_bytes() == text);
        chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(choice, _)| choice).collect();
            invalid!("`{name}` must be one of {names:?}, not {:?}", String::from_utf8_lossy(text))
        })
    }
}
