//! One node with its inputs, as an operator sees it.

use std::cell::RefCell;

use samebits::{Backend, IndexTensor, MaskTensor, Tensor, TensorOps};

use crate::array::{Array, arange, channels_last, lengths};
use crate::attributes::Attributes;
use crate::error::{Result, invalid, require};
use crate::limits;

/// A check that waits for the data: a flag that is true if the run must fail, and the message.
pub type Guard = (MaskTensor, String);

pub struct Call<'a> {
    pub backend: &'a dyn Backend,
    pub opset: i64,
    pub is_from_pytorch: bool,
    pub attributes: &'a Attributes,
    /// `None` where an optional input is left out.
    pub inputs: &'a [Option<Array>],
    /// For each output of the node, whether anything reads it.
    pub needed_outputs: Vec<bool>,
    /// Whether the node is being constant-folded, so that the host can read every input.
    pub is_on_host: bool,
    pub guards: RefCell<Vec<Guard>>,
}

impl Call<'_> {
    pub fn optional(&self, index: usize) -> Option<&Array> {
        self.inputs.get(index)?.as_ref()
    }

    pub fn input(&self, index: usize) -> Result<&Array> {
        self.optional(index).ok_or_else(|| invalid!("input {index} is missing"))
    }

    /// The inputs of a variadic operator. Having none is an error.
    pub fn all_inputs(&self) -> Result<Vec<&Array>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub fn needs_output(&self, output: usize) -> bool {
        self.needed_outputs.get(output) == Some(&true)
    }

    /// An input of `[N, C, spatial…]`, with its data channels-last.
    pub fn images(&self, index: usize) -> Result<Array> {
        let input = self.input(index)?;
        require!(
            input.rank() >= 2,
            "input {index} needs a batch and channels, but has shape {:?}",
            input.shape()
        );
        input.with_order(self.backend, &channels_last(input.rank()))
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

    /// An input that is one integer.
    pub fn long(&self, index: usize) -> Result<Option<i64>> {
        self.optional(index).map(|input| single_value(input.read_longs()?, index)).transpose()
    }

    /// An input that is one float.
    pub fn float(&self, index: usize) -> Result<Option<f32>> {
        self.optional(index).map(|input| single_value(input.read_floats()?, index)).transpose()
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

    /// Makes the run fail with `reason` if any of `faults` is true.
    pub fn fail_if(&self, faults: &MaskTensor, reason: String) -> Result<()> {
        let faults: IndexTensor = self.backend.cast(&faults.reshape([faults.len()])?);
        let any = self.backend.cast(&self.backend.reduce_sum(&faults, &[0])?);
        self.guards.borrow_mut().push((any, reason));
        Ok(())
    }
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

/// `0..len`, of shape `[len]` followed by `trailing` axes of length 1.
pub fn iota(len: usize, trailing: usize) -> Result<IndexTensor> {
    arange(&[&[len], &*vec![1; trailing]].concat(), 0, limits::HOST_LIST.check(len as u128)?)
}
