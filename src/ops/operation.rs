//! One call of an operation: its name for errors, and the executor for its plans.

mod history;
mod lent;

use std::fmt::{Debug, Display};
use std::hint::black_box;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::{KernelError, Result, try_with_capacity};
use crate::plan::{Execute, Input, Origin, Plan, check_float_mode};
use crate::tensor::{Element, Shape, Storage, Tensor, TypedTensor, count_of, element_count};
pub(super) use history::has_rules;
pub use history::{Derivation, Gradients, History};

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub name: &'static str,
    executor: &'a dyn Execute,
    /// The caller's bytes, which a view without storage reads.
    borrowed: &'a [u8],
    /// Whether results of tracked tensors are tracked.
    tracks: bool,
}

impl<'a> Operation<'a> {
    pub fn new(name: &'static str, executor: &'a dyn Execute) -> Self {
        Self { name, executor, borrowed: &[], tracks: true }
    }

    pub(super) fn borrowing(self, borrowed: &'a [u8]) -> Self {
        Self { borrowed, ..self }
    }

    /// For work whose results are constants, or that one rule covers as a whole.
    pub fn untracked(self) -> Self {
        Self { tracks: false, ..self }
    }

    pub fn executor(self) -> &'a dyn Execute {
        self.executor
    }

    /// See [`Execute::piece_len`].
    pub(super) fn piece_len(self) -> usize {
        self.executor.piece_len()
    }

    /// Runs the plan that `plan` makes for a result of `shape`, given its size. An empty result
    /// needs none, and one that is too large is refused first.
    ///
    /// A result of tracked inputs is marked as having no gradient, until
    /// [`with_rule`](Self::with_rule) gives it one. So a missing rule is never a silent zero.
    pub(super) fn run<T: Element>(
        self,
        shape: &[usize],
        inputs: &[Option<&Arc<Storage>>],
        plan: impl FnOnce(usize) -> Result<Plan>,
    ) -> Result<TypedTensor<T>> {
        inputs.iter().flatten().try_for_each(|storage| storage.check())?;
        check_float_mode()?;
        let len = count_of::<T>(self.name, shape)?;
        if len == 0 {
            return TypedTensor::zeros(shape);
        }
        let is_tracked = self.is_tracking(inputs);
        let inputs: SmallVec<[Input; 8]> = inputs
            .iter()
            .map(|input| input.map(Storage::untracked))
            .map(|input| input.map_or(Input::Borrowed(self.borrowed), Input::Stored))
            .collect();
        let origin = Origin { operation: self.name, shape, dtype: T::DTYPE };
        let plan = plan(len)?;
        let result = self.execute_lent(origin, &plan, &inputs)?;
        result.check()?;
        // Later plans take a tensor's shape for its size, whichever executor made it.
        assert_eq!(result.size(), T::WIDTH.bytes(len), "{}: the result's size", self.name);
        let result = if is_tracked { self.without_rule(&result) } else { result };
        Ok(TypedTensor::from_storage(shape, result))
    }

    fn execute(self, origin: Origin, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>> {
        if cfg!(debug_assertions) {
            let facts: SmallVec<[_; 8]> = inputs.iter().map(|&input| input.into()).collect();
            assert_eq!(plan.validate(&facts), Ok(()), "{}: {plan:?}", self.name);
        }
        self.executor.run_for(origin, plan, inputs)
    }

    /// Refuses a result that cannot be allocated, before the host spends seconds on its tables.
    pub(super) fn expect_room<T: Element>(self, shape: &[usize]) -> Result<()> {
        let len = count_of::<T>(self.name, shape)?;
        // Past a GPU's largest binding, so that it is the host's memory on every backend.
        if len * size_of::<T>() >= 1 << 31 {
            black_box(try_with_capacity::<T>(len)?);
        }
        Ok(())
    }

    /// `value` at each position of `shape`.
    pub(super) fn filled(self, shape: &[usize], value: f32) -> Result<Tensor> {
        self.map(shape, &value.into())
    }

    pub(super) fn invalid(
        self,
        argument: &'static str,
        expected: impl Display,
        found: impl Display,
    ) -> KernelError {
        KernelError::invalid(self.name, argument, expected, found)
    }

    /// The error for an argument of `T`, where the operation has a meaning only for `expected`.
    pub(super) fn unsupported<T: Element>(
        self,
        argument: &'static str,
        expected: &str,
    ) -> KernelError {
        self.invalid(
            argument,
            format_args!("a tensor of {expected}"),
            format_args!("one of {}", T::DTYPE),
        )
    }

    pub(super) fn require(
        self,
        holds: bool,
        argument: &'static str,
        expected: impl Display,
        found: impl Display,
    ) -> Result<()> {
        if holds { Ok(()) } else { Err(self.invalid(argument, expected, found)) }
    }

    /// Checks that a number is finite, and lies in `range`.
    pub(super) fn expect_within(
        self,
        argument: &'static str,
        value: impl Into<f64> + Display + Copy,
        range: impl RangeBounds<f64>,
    ) -> Result<()> {
        if (value.into() as f32).is_finite() && range.contains(&value.into()) {
            return Ok(());
        }
        let describe = |bound: Bound<&f64>, included: &str, excluded: &str| match bound {
            Bound::Included(limit) => format!(", {included} {limit}"),
            Bound::Excluded(limit) => format!(", {excluded} {limit}"),
            Bound::Unbounded => String::new(),
        };
        let low = describe(range.start_bound(), "at least", "above");
        let high = describe(range.end_bound(), "at most", "below");
        Err(self.invalid(argument, format_args!("a finite number{low}{high}"), value))
    }

    pub(super) fn expect_positive(
        self,
        argument: &'static str,
        value: impl Into<f64> + Display + Copy,
    ) -> Result<()> {
        self.expect_within(argument, value, (Bound::Excluded(0.0), Bound::Unbounded))
    }

    /// Checks that `count` things can be numbered by an `i32`.
    pub(super) fn expect_indexable(
        self,
        argument: &'static str,
        count: usize,
        things: &str,
    ) -> Result<()> {
        let expected = format_args!("at most {} {things}", i32::MAX);
        self.require(count <= i32::MAX as usize, argument, expected, count)
    }

    pub(super) fn expect_axis(
        self,
        argument: &'static str,
        axis: usize,
        rank: usize,
    ) -> Result<()> {
        self.require(axis < rank, argument, format_args!("an axis below the rank, {rank}"), axis)
    }

    /// Checks that `axes` exist, and that none comes twice.
    pub(super) fn expect_axes(
        self,
        argument: &'static str,
        axes: &[usize],
        rank: usize,
    ) -> Result<()> {
        for (index, &axis) in axes.iter().enumerate() {
            self.expect_axis(argument, axis, rank)?;
            let found = format_args!("axis {axis} twice");
            self.require(
                !axes[..index].contains(&axis),
                argument,
                "each axis at most once",
                found,
            )?;
        }
        Ok(())
    }

    /// Checks that a list has an entry for each axis of `shape`.
    pub(super) fn expect_per_axis<T: Debug>(
        self,
        argument: &'static str,
        list: &[T],
        shape: &[usize],
    ) -> Result<()> {
        let expected = format_args!("an entry for each axis of {shape:?}");
        self.require(list.len() == shape.len(), argument, expected, format_args!("{list:?}"))
    }

    pub(super) fn wrong_shape(
        self,
        argument: &'static str,
        expected: impl Display,
        found: &[usize],
    ) -> KernelError {
        self.invalid(argument, expected, format_args!("shape {found:?}"))
    }

    pub(super) fn expect_shape<T: Element>(
        self,
        argument: &'static str,
        tensor: &TypedTensor<T>,
        shape: &[usize],
    ) -> Result<()> {
        if tensor.shape() == shape {
            return Ok(());
        }
        Err(self.wrong_shape(argument, format_args!("shape {shape:?}"), tensor.shape()))
    }

    /// The axis lengths of a tensor that must have rank `N`. `axes` names them for the error.
    pub fn dims<const N: usize>(
        self,
        argument: &'static str,
        tensor: &Tensor,
        axes: &str,
    ) -> Result<[usize; N]> {
        self.dims_of(argument, tensor.shape(), axes)
    }

    pub(super) fn dims_of<const N: usize>(
        self,
        argument: &'static str,
        shape: &[usize],
        axes: &str,
    ) -> Result<[usize; N]> {
        element_count(self.name, shape)?;
        shape
            .try_into()
            .map_err(|_| self.wrong_shape(argument, format_args!("rank {N}, {axes}"), shape))
    }

    /// The length of the last axis, which must exist.
    pub(super) fn last_dim(self, argument: &'static str, tensor: &Tensor) -> Result<usize> {
        let shape = tensor.shape();
        shape.last().copied().ok_or_else(|| self.wrong_shape(argument, "rank 1 or more", shape))
    }

    /// The shape that both stretch to, by NumPy's rule. An error blames `argument`, the second.
    pub(super) fn broadcast(
        self,
        argument: &'static str,
        first: &[usize],
        second: &[usize],
    ) -> Result<Shape> {
        let (long, short) =
            if first.len() >= second.len() { (first, second) } else { (second, first) };
        let mut shape = Shape::from(long);
        for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
            if *len == 1 {
                *len = other;
            } else if other != 1 && other != *len {
                let expected = format_args!("a shape that broadcasts with {first:?}");
                return Err(self.wrong_shape(argument, expected, second));
            }
        }
        element_count(self.name, &shape)?;
        Ok(shape)
    }

    /// Checks that `shape` stretches to exactly `target`.
    pub(super) fn expect_stretches(
        self,
        argument: &'static str,
        shape: &[usize],
        target: &[usize],
    ) -> Result<()> {
        let mut pairs = shape.iter().rev().zip(target.iter().rev());
        if shape.len() <= target.len() && pairs.all(|(len, target)| *len == 1 || len == target) {
            return Ok(());
        }
        Err(self.wrong_shape(
            argument,
            format_args!("a shape that broadcasts to {target:?}"),
            shape,
        ))
    }
}

/// The axes under `rank` that are not `taken`, in order.
pub(super) fn other_axes(rank: usize, taken: &[usize]) -> Shape {
    (0..rank).filter(|axis| !taken.contains(axis)).collect()
}

/// The lengths of `axes`.
pub(super) fn lengths(shape: &[usize], axes: &[usize]) -> Shape {
    axes.iter().map(|&axis| shape[axis]).collect()
}
