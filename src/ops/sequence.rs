//! Running sums, and the values at either end of the order.

use super::number::by_type;
use super::operation::other_axes;
use super::reduce::Extreme;
use super::table::Table;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::{Keep, Op, Plan, SIGN, Scan, TopK};
use crate::tensor::{Element, IndexTensor, Number, Shape, TypedTensor};

/// The options of [`cumsum`](crate::TensorOps::cumsum).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CumsumOptions {
    /// Whether each sum leaves out its own element.
    pub exclusive: bool,
    /// Whether the sums run from the axis's end.
    pub reverse: bool,
}

impl CumsumOptions {
    /// The defaults: neither.
    pub fn new() -> Self {
        Self::default()
    }

    /// With each sum's own element left out, or not.
    #[must_use]
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// From the end, or not.
    #[must_use]
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }
}

fn running_sums<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axis: usize,
) -> Result<TypedTensor<T>> {
    let shape = input.shape();
    let outer = shape[..axis].iter().product();
    let inner = shape[axis + 1..].iter().product();
    let sums = Scan {
        outer,
        len: shape[axis],
        inner,
        integer: by_type::<T, _>(false, true),
        lane: T::WIDTH,
        keeps: Keep::Sums,
    };
    if sums.chunks() <= 1 {
        return op.run(shape, &[Some(input.storage())], |_| Ok(Plan::Scan(sums)));
    }
    let totals = Plan::Scan(Scan { keeps: Keep::Totals, ..sums });
    let totals =
        op.run::<T>(&[outer, sums.chunks(), inner], &[Some(input.storage())], |_| Ok(totals))?;
    let carries = running_sums(op, &totals, 1)?;
    op.run(shape, &[Some(input.storage()), Some(carries.storage())], |_| Ok(Plan::Scan(sums)))
}

pub fn cumsum<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axis: usize,
    options: &CumsumOptions,
) -> Result<TypedTensor<T>> {
    op.expect_axis("axis", axis, input.rank())?;
    if T::DTYPE.is_complex() {
        return Ok(TypedTensor::from_parts(&cumsum(op, &input.parts(), axis, options)?));
    }
    let oriented = |tensor: &TypedTensor<T>| match options.reverse {
        true => op.copy(View::from(tensor).reversed(axis)),
        false => Ok(tensor.clone()),
    };
    let mut sums = running_sums(op, &oriented(input)?, axis)?;
    if options.exclusive && !sums.is_empty() {
        let earlier = View::from(&sums).narrowed(axis, 0, sums.shape()[axis] - 1);
        let first = earlier.clone().narrowed(axis, 0, 1).shape();
        sums = op.join(
            vec![View::from(&TypedTensor::<T>::zeros([])?).broadcast(&first), earlier],
            axis,
        )?;
    }
    let backwards = options.reverse(!options.reverse);
    Ok(op
        .with_gradient(oriented(&sums)?, input, |_| move |op, dy| cumsum(op, dy, axis, &backwards)))
}

/// The number of a tensor's rows along its last axis, and their length.
fn rows_of(shape: &[usize]) -> [usize; 2] {
    [shape[..shape.len() - 1].iter().product(), shape[shape.len() - 1]]
}

/// The places of each row's `count` least keys.
fn least_places(op: Operation, keys: &IndexTensor, count: usize) -> Result<IndexTensor> {
    let [rows, len] = rows_of(keys.shape());
    let shape = [&keys.shape()[..keys.rank() - 1], &[count]].concat();
    op.untracked()
        .run(&shape, &[Some(keys.storage())], |_| Ok(Plan::TopK(TopK { rows, len, count })))
}

fn take_along_rows<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    places: &IndexTensor,
) -> Result<TypedTensor<T>> {
    let [rows, len] = rows_of(input.shape());
    let [_, count] = rows_of(places.shape());
    let table = Table { rows: count, per_outer: true, ..Table::copying(places.clone()) };
    table.gather(op, input, [rows, len, 1], places.shape())
}

pub fn top_k<T: Number>(
    op: Operation,
    input: &TypedTensor<T>,
    count: usize,
    axis: usize,
    extreme: Extreme,
) -> Result<(TypedTensor<T>, IndexTensor)> {
    let shape = input.shape();
    op.expect_axis("axis", axis, shape.len())?;
    let len = shape[axis];
    op.require(
        count <= len,
        "k",
        format_args!("at most the {len} values along axis {axis}"),
        count,
    )?;
    op.expect_indexable("input", len, "values along the axis")?;

    // The axis goes last, and comes back afterwards.
    let mut order = other_axes(shape.len(), &[axis]);
    order.push(axis);
    let is_last = shape[axis + 1..].iter().all(|&len| len == 1);
    let moved = View::from(input).permuted(&order);
    let lines = if is_last { input.reshape(moved.shape())? } else { op.copy(moved)? };

    let rank = by_type::<T, _>(Expr::apply(Op::Rank, [(&lines).into()]), (&lines).into());
    // As unsigned integers, these ascend in the order that is wanted.
    let key = rank ^ if extreme == Extreme::Largest { !SIGN } else { SIGN };
    let places = if T::WIDTH.is_wide() {
        // Keys are sorted a word at a time. The sort is stable, so the low words go first.
        let by_low = least_places(op, &op.map(lines.shape(), &key)?, len)?;
        let high: IndexTensor = op.map(lines.shape(), &Expr::apply(Op::HighHalf, [key]))?;
        let by_high = least_places(op, &take_along_rows(op, &high, &by_low)?, count)?;
        take_along_rows(op, &by_low, &by_high)?
    } else {
        least_places(op, &op.map(lines.shape(), &key)?, count)?
    };
    let values = take_along_rows(op, &lines, &places)?;

    let mut back: Shape = (0..shape.len() - 1).collect();
    back.insert(axis, shape.len() - 1);
    let values_view = View::from(&values).permuted(&back);
    let places_view = View::from(&places).permuted(&back);
    if is_last {
        return Ok((values.reshape(values_view.shape())?, places.reshape(places_view.shape())?));
    }
    Ok((op.copy(values_view)?, op.copy(places_view)?))
}
