//! One node with its inputs, as an operator sees it.

use std::ops::Range;

use samebits::{Backend, Tensor, TypedTensor};

use super::IntegerLayer;
use crate::array::{Array, Item, channels_last, lengths};
use crate::attributes::Attributes;
use crate::error::{Result, invalid, require};
use crate::signature::Signature;
use crate::term::{Term, Terms};

/// Gives some rows of an input, along its last axis but one, without the others where it can.
pub type Rows<'a> = &'a dyn Fn(usize, Range<usize>) -> Result<Array>;

/// The body of a loop.
pub trait Body {
    fn run(&self, inputs: Vec<Item>) -> Result<Vec<Item>>;

    /// What each output is declared as, where it is.
    fn outputs(&self) -> &[Option<Signature>];
}

pub struct Call<'a> {
    pub backend: &'a dyn Backend,
    pub terms: &'a Terms<'a>,
    pub opset: i64,
    pub attributes: Attributes<'a>,
    /// `None` where an optional input is left out.
    pub inputs: &'a [Option<Item>],
    /// For each output of the node, whether anything reads it.
    pub needed_outputs: Vec<bool>,
    pub named_outputs: usize,
    /// For a random operator that states no seed.
    pub seed: u64,
    /// In training, what makes each step's draws differ.
    pub step_seed: Option<&'a TypedTensor<i64>>,
    pub rows: Rows<'a>,
    pub body: Option<&'a dyn Body>,
    /// Whether the caller has asked for [integers](crate::Model::in_integers).
    pub in_integers: bool,
    /// The codes of the first two inputs, if their products are to be summed in integers.
    pub codes: Option<&'a IntegerLayer>,
}

impl<'a> Call<'a> {
    pub fn item(&self, index: usize) -> Result<&'a Item> {
        self.inputs
            .get(index)
            .and_then(Option::as_ref)
            .ok_or_else(|| invalid!("input {index} is missing"))
    }

    pub fn optional(&self, index: usize) -> Option<&'a Array> {
        self.inputs.get(index)?.as_ref()?.tensor().ok()
    }

    pub fn input(&self, index: usize) -> Result<&'a Array> {
        self.item(index)?.tensor()
    }

    pub fn term(&self, index: usize) -> Term<'a> {
        self.terms.attempt(|| self.input(index).cloned())
    }

    /// One of the two factors of a layer, as its [`codes`](Self::codes) if it has those.
    pub fn factor(&self, index: usize) -> Term<'a> {
        self.codes.map_or_else(|| self.term(index), |codes| self.terms.of(&codes[index].array))
    }

    pub fn optional_term(&self, index: usize) -> Option<Term<'a>> {
        self.optional(index).map(|array| self.terms.of(array))
    }

    /// `term`, plus input `index` if that is there.
    pub fn biased(&self, term: Term<'a>, index: usize) -> Term<'a> {
        self.optional_term(index).map_or(term, |bias| term + bias)
    }

    /// The inputs of a variadic operator. Having none is an error.
    pub fn all_terms(&self) -> Vec<Term<'a>> {
        (0..self.inputs.len().max(1)).map(|index| self.term(index)).collect()
    }

    pub fn rank(&self, index: usize) -> Result<usize> {
        Ok(self.input(index)?.rank())
    }

    pub fn needs_output(&self, output: usize) -> bool {
        self.needed_outputs.get(output) == Some(&true)
    }

    /// An input's floats, in logical order.
    pub fn floats(&self, index: usize) -> Result<Tensor> {
        self.input(index)?.contiguous(self.backend)?.floats()
    }

    pub fn optional_floats(&self, index: usize) -> Result<Option<Tensor>> {
        self.optional(index).map(|_| self.floats(index)).transpose()
    }

    /// The list that later opsets give as an input, and earlier ones as an attribute.
    pub fn list(&self, index: usize, attribute: &str) -> Result<Option<Vec<i64>>> {
        match self.optional(index) {
            Some(input) => input.read_longs().map(Some),
            None => Ok(self.attributes.ints(attribute)?.map(<[_]>::to_vec)),
        }
    }

    pub fn required_list(&self, index: usize, attribute: &str) -> Result<Vec<i64>> {
        self.list(index, attribute)?.ok_or_else(|| invalid!("`{attribute}` is missing"))
    }

    /// An input that is one integer.
    pub fn long(&self, index: usize) -> Result<Option<i64>> {
        self.optional(index).map(|input| single_value(input.read_longs()?, index)).transpose()
    }

    /// An input that is one integer, and not negative. Without a default it must be there.
    pub fn count(&self, index: usize, default: Option<usize>) -> Result<usize> {
        match self.long(index)? {
            Some(count) => {
                count.try_into().map_err(|_| invalid!("input {index} cannot be {count}"))
            }
            None => default.ok_or_else(|| invalid!("input {index} is missing")),
        }
    }

    /// An input that is one number.
    pub fn double(&self, index: usize) -> Result<Option<f64>> {
        self.optional(index).map(|input| single_value(input.read_doubles()?, index)).transpose()
    }

    /// The attribute `axis`.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis(self.attributes.int_or("axis", default)?, rank)
    }

    /// An attribute with `len` numbers that are not negative.
    pub fn lengths(&self, name: &str, len: usize) -> Result<Option<Vec<usize>>> {
        let Some(numbers) = self.attributes.ints(name)? else { return Ok(None) };
        require!(numbers.len() == len, "`{name}` needs {len} numbers, not {numbers:?}");
        lengths(numbers, name).map(Some)
    }
}

/// `[N, C, spatial…]`, with its data channels-last.
pub fn images(term: Term) -> Result<Array> {
    let array = term.array()?;
    require!(array.rank() >= 2, "expected a batch and channels, found shape {:?}", array.shape());
    array.with_order(term.terms.backend, &channels_last(array.rank()))
}

fn single_value<T: Copy>(values: Vec<T>, index: usize) -> Result<T> {
    require!(values.len() == 1, "input {index} must be one number, not {}", values.len());
    Ok(values[0])
}

/// Checks an axis against `rank`. A negative axis counts from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
    from_start
        .ok()
        .filter(|&axis| axis < rank)
        .ok_or_else(|| invalid!("there is no axis {axis} at rank {rank}"))
}

pub fn axes(numbers: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for &number in numbers {
        let axis = axis(number, rank)?;
        require!(!axes.contains(&axis), "axis {axis} comes twice");
        axes.push(axis);
    }
    Ok(axes)
}
