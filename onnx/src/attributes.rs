//! A node's attributes. Reading one marks it, and one that an operator has not read is an error.

use std::cell::Cell;

use crate::array::Array;
use crate::data_type::DataType;
use crate::error::{Error, Result, invalid, require};
use crate::file::{self, ModelFolder, proto};

enum Attribute {
    Float(f32),
    Int(i64),
    Text(Vec<u8>),
    Tensor(Array),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Texts(Vec<Vec<u8>>),
    /// A graph or a type, which the importer deals with.
    Other,
}

#[derive(Default)]
pub struct AttributeList(Vec<(String, Attribute)>);

/// One reading of an [`AttributeList`].
pub struct Attributes<'a> {
    list: &'a [(String, Attribute)],
    /// A bit for each. No operator accepts more than 64.
    read: Cell<u64>,
}

/// A method that gives the attribute of one type, if it is there.
macro_rules! accessors {
    ($($method:ident: $variant:ident as $type:ty, $expected:literal;)*) => {$(
        pub fn $method(&self, name: &str) -> Result<Option<&'a $type>> {
            match self.find(name) {
                Some(Attribute::$variant(value)) => Ok(Some(value)),
                Some(_) => Err(invalid!("the attribute `{name}` must be {}", $expected)),
                None => Ok(None),
            }
        }
    )*};
}

pub fn missing(name: &str) -> Error {
    invalid!("the attribute `{name}` is missing")
}

impl AttributeList {
    /// `known` lists the attributes that the operator accepts, separated by spaces.
    pub fn new(
        attributes: &[(&str, &proto::Attribute)],
        known: &str,
        folder: &ModelFolder,
    ) -> Result<Self> {
        let mut all: Vec<(String, Attribute)> = Vec::new();
        for &(name, attribute) in attributes {
            let is_known = known.split_whitespace().any(|known| known == name);
            require!(is_known, "the attribute {name:?} is not supported");
            require!(
                all.iter().all(|(other, _)| other != name),
                "the attribute `{name}` comes twice"
            );
            let value = match (attribute.kind, &attribute.t, &attribute.sparse_tensor) {
                (1, ..) => Attribute::Float(attribute.f),
                (2, ..) => Attribute::Int(attribute.i),
                (3, ..) => Attribute::Text(attribute.s.clone()),
                (4, Some(tensor), _) => Attribute::Tensor(file::dense(tensor, folder)?),
                (5 | 13, ..) => Attribute::Other,
                (6, ..) => Attribute::Floats(attribute.floats.clone()),
                (7, ..) => Attribute::Ints(attribute.ints.clone()),
                (8, ..) => Attribute::Texts(attribute.strings.clone()),
                (11, _, Some(tensor)) => Attribute::Tensor(file::sparse(tensor, folder)?),
                (kind, ..) => {
                    return Err(invalid!(
                        "the attribute `{name}` has the wrong type, number {kind}"
                    ));
                }
            };
            all.push((name.into(), value));
        }
        Ok(Self(all))
    }

    /// A list of one integer.
    pub fn of_int(name: &str, value: i64) -> Self {
        Self(vec![(name.into(), Attribute::Int(value))])
    }

    pub fn reader(&self) -> Attributes<'_> {
        Attributes { list: &self.0, read: Cell::new(0) }
    }
}

impl<'a> Attributes<'a> {
    fn find(&self, name: &str) -> Option<&'a Attribute> {
        let index = self.list.iter().position(|(known, _)| known == name)?;
        self.read.set(self.read.get() | 1 << index);
        Some(&self.list[index].1)
    }

    /// Accepts attributes that, by the specification, cannot affect this node's results.
    pub fn have_no_effect(&self, names: &[&str]) {
        for name in names {
            self.find(name);
        }
    }

    pub fn expect_all_read(&self) -> Result<()> {
        match self.list.get(self.read.get().trailing_ones() as usize) {
            Some((name, _)) => Err(invalid!(
                "the attribute `{name}` is not supported with this opset and these inputs"
            )),
            None => Ok(()),
        }
    }

    accessors! {
        float: Float as f32, "a float";
        int: Int as i64, "an integer";
        text: Text as [u8], "a string";
        tensor: Tensor as Array, "a tensor";
        floats: Floats as [f32], "a list of floats";
        ints: Ints as [i64], "a list of integers";
        texts: Texts as [Vec<u8>], "a list of strings";
    }

    /// An element type. Its number 0 stands for none.
    pub fn data_type(&self, name: &str) -> Result<Option<DataType>> {
        self.int(name)?
            .filter(|&&code| code != 0)
            .map(|&code| DataType::from_code(code))
            .transpose()
    }

    /// A float, for arithmetic with terms of any precision.
    pub fn number(&self, name: &str, default: f32) -> Result<f64> {
        self.float_or(name, default).map(f64::from)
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
