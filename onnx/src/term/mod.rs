//! Tensor algebra on arrays of any ONNX type and any layout, in which operators are written as formulas:
//!
//! ```text
//! x.greater(0.0).select(x, x.expm1() * alpha)
//! ```
//!
//! Each step calls the backend at once. The first one that fails is kept in [`Terms`], and the later
//! ones do nothing, so a formula needs no `?`.

mod arithmetic;
mod cast;
mod functions;
mod indexing;
mod movement;
mod product;
mod reduce;

use std::cell::RefCell;

use samebits::{Backend, IndexTensor, MaskTensor, TypedTensor};

use crate::array::{Array, Held};
use crate::data_type::DataType;
use crate::error::{Error, Result, invalid};
use crate::limits;

/// A check that waits for the data: a flag that is true if the run must fail, and the message.
pub type Guard = (MaskTensor, String);

/// The arrays of one operator's formulas.
pub struct Terms<'a> {
    pub backend: &'a dyn Backend,
    arrays: RefCell<Vec<Array>>,
    failure: RefCell<Option<Error>>,
    guards: RefCell<Vec<Guard>>,
}

#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub terms: &'a Terms<'a>,
    /// `None` once a step has failed.
    index: Option<usize>,
}

impl<'a> Terms<'a> {
    pub fn new(backend: &'a dyn Backend) -> Self {
        Self {
            backend,
            arrays: RefCell::default(),
            failure: RefCell::default(),
            guards: RefCell::default(),
        }
    }

    pub fn attempt(&self, step: impl FnOnce() -> Result<Array>) -> Term<'_> {
        if self.failure.borrow().is_some() {
            return Term { terms: self, index: None };
        }
        let index = match step() {
            Ok(array) => {
                let arrays = &mut *self.arrays.borrow_mut();
                arrays.push(array);
                Some(arrays.len() - 1)
            }
            Err(error) => {
                self.failure.borrow_mut().get_or_insert(error);
                None
            }
        };
        Term { terms: self, index }
    }

    /// `result` with the guards, or the first failure.
    pub fn finish<T>(&self, result: Result<T>) -> Result<(T, Vec<Guard>)> {
        match self.failure.take() {
            Some(error) => Err(error),
            None => Ok((result?, self.guards.take())),
        }
    }

    pub fn of(&self, array: &Array) -> Term<'_> {
        self.attempt(|| Ok(array.clone()))
    }

    pub fn number(&self, value: f64, data_type: DataType) -> Term<'_> {
        self.attempt(|| Ok(Array::number(value, data_type)))
    }

    pub fn filled(&self, shape: &[usize], value: f64, data_type: DataType) -> Term<'_> {
        self.number(value, data_type).broadcast(shape)
    }

    /// A constant that the host fills, in row-major order.
    pub fn table<T: Held>(
        &self,
        shape: &[usize],
        data_type: DataType,
        entry: impl FnMut(usize) -> T,
    ) -> Term<'_> {
        self.attempt(|| {
            let values = (0..limits::HOST_LIST.check_shape(shape)?).map(entry).collect();
            Ok(Array::new(TypedTensor::from_vec(shape, values)?, data_type).constant())
        })
    }

    /// `0..len` as `int32`, of shape `[len]` followed by `trailing` axes of length 1.
    pub fn iota(&self, len: usize, trailing: usize) -> Term<'_> {
        self.table(&[&[len], &*vec![1; trailing]].concat(), DataType::Int32, |index| index as i32)
    }

    pub fn of_indices(&self, indices: IndexTensor) -> Term<'_> {
        self.attempt(|| Ok(Array::new(indices, DataType::Int32)))
    }
}

impl<'a> Term<'a> {
    pub fn array(self) -> Result<Array> {
        let index = self.index.ok_or_else(|| invalid!("an earlier step failed"))?;
        Ok(self.terms.arrays.borrow()[index].clone())
    }

    /// A step that calls the backend.
    pub fn map(self, step: impl FnOnce(&dyn Backend, Array) -> Result<Array>) -> Self {
        self.terms.attempt(|| step(self.terms.backend, self.array()?))
    }

    /// A step that is a formula, and needs to see the shape or to refuse it.
    pub fn compose(self, step: impl FnOnce(&[usize]) -> Result<Self>) -> Self {
        self.terms.attempt(|| step(&self.shape()?)?.array())
    }

    pub fn shape(self) -> Result<Vec<usize>> {
        Ok(self.array()?.shape())
    }

    /// Its shape, which must have `N` axes. `expected` names them in the error.
    pub fn dims<const N: usize>(self, expected: &str) -> Result<[usize; N]> {
        self.shape()?
            .try_into()
            .map_err(|shape| invalid!("expected {expected}, found shape {shape:?}"))
    }

    /// After a failure it is any type: nothing more will be computed.
    pub fn data_type(self) -> DataType {
        self.index.map_or(DataType::Float32, |index| self.terms.arrays.borrow()[index].data_type)
    }

    /// Makes the run fail with `reason` if any of these flags is true.
    pub fn forbid(self, reason: impl ToString) {
        self.compose(|shape| {
            let any = self.reshape(&[shape.iter().product()]).max_over(&[0]);
            self.terms.guards.borrow_mut().push((any.array()?.bools()?, reason.to_string()));
            Ok(any)
        });
    }
}

/// A term, or a number that takes the type of the term that it meets.
pub trait Operand<'a>: Copy {
    fn beside(self, other: Term<'a>) -> Term<'a>;
}

impl<'a> Operand<'a> for Term<'a> {
    fn beside(self, _: Term<'a>) -> Term<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Term<'a>) -> Term<'a> {
        other.terms.number(self, other.data_type())
    }
}

impl<'a> Operand<'a> for i64 {
    fn beside(self, other: Term<'a>) -> Term<'a> {
        other.terms.attempt(|| Ok(Array::integer(self, other.data_type())))
    }
}
