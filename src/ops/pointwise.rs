//! Elementwise formulas with their gradients, and the sums that undo a broadcast.

use super::operation::has_rules;
use super::{Expr, Operation};
use crate::error::Result;
use crate::tensor::{Element, Shape, TypedTensor};

/// Sums `expr` over the axes along which `target` was stretched to `shape`.
pub(super) fn sum_to<T: Element>(
    op: Operation,
    shape: &[usize],
    expr: &Expr,
    target: &[usize],
) -> Result<TypedTensor<T>> {
    let added = shape.len() - target.len();
    let stretched =
        |&axis: &usize| shape[axis] != axis.checked_sub(added).map_or(1, |own| target[own]);
    let axes: Shape = (0..shape.len()).filter(stretched).collect();
    let sums =
        if axes.is_empty() { op.stored(shape, expr) } else { op.along(shape, &axes, &expr.sum()) };
    sums?.reshape(target)
}

/// [`sum_to`] of a tensor, which may be complex.
pub(super) fn unbroadcast<T: Element>(
    op: Operation,
    tensor: &TypedTensor<T>,
    target: &[usize],
) -> Result<TypedTensor<T>> {
    if !T::DTYPE.is_complex() {
        return sum_to(op, tensor.shape(), &tensor.into(), target);
    }
    let parts = &tensor.parts();
    Ok(TypedTensor::from_parts(&sum_to(
        op,
        parts.shape(),
        &parts.into(),
        &[target, &[2]].concat(),
    )?))
}

impl Operation<'_> {
    /// `value` of real `inputs`, which broadcast to `shape`. `gradients` takes the result's gradient,
    /// the inputs and the result to each input's gradient at each position.
    pub(super) fn pointwise<T: Element, const N: usize>(
        self,
        shape: &[usize],
        inputs: [&TypedTensor<T>; N],
        value: impl FnOnce([Expr; N]) -> Expr,
        gradients: impl Fn(&Expr, [&Expr; N], &Expr) -> [Expr; N] + Send + Sync + 'static,
    ) -> Result<TypedTensor<T>> {
        let output = self.map(shape, &value(inputs.map(Expr::from)))?;
        if const { !has_rules::<T>() } {
            return Ok(output);
        }
        Ok(self.with_rule(output, &inputs.map(|input| Some(input.storage())), |output| {
            // Only the tensors that a wanted gradient reads are kept alive.
            let trial =
                gradients(&0.0.into(), inputs.map(Expr::from).each_ref(), &(&output).into());
            let saved = |tensor: &TypedTensor<T>| {
                let mut wanted = (0..N).filter(|&index| inputs[index].is_tracked());
                wanted.any(|index| trial[index].reads(tensor.storage())).then(|| tensor.detach())
            };
            let saved_inputs = inputs.map(saved);
            let saved_output = saved(&output);
            let shapes = inputs.map(|input| Shape::from(input.shape()));
            move |op, upstream, to| {
                let read = |saved: &Option<_>| {
                    saved.as_ref().map_or(0.0.into(), <Expr as From<&TypedTensor<T>>>::from)
                };
                let inputs = saved_inputs.each_ref().map(read);
                let each = gradients(&upstream.into(), inputs.each_ref(), &read(&saved_output));
                (0..N).try_for_each(|index| {
                    to.give(index, || {
                        sum_to::<T>(op, upstream.shape(), &each[index], &shapes[index])
                    })
                })
            }
        }))
    }

    /// [`pointwise`](Self::pointwise) of one tensor, for methods that return an error inside their result.
    pub(super) fn each<T: Element>(
        self,
        input: &TypedTensor<T>,
        value: impl FnOnce(Expr) -> Expr,
        gradient: impl Fn(&Expr, &Expr, &Expr) -> Expr + Send + Sync + 'static,
    ) -> TypedTensor<T> {
        let shape = input.shape();
        let output =
            self.pointwise(shape, [input], |[x]| value(x), move |dy, [x], y| [gradient(dy, x, y)]);
        TypedTensor::carrying(shape, output)
    }
}
