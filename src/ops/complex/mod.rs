//! Complex tensors, lowered to real ones: no kernel of an elementwise operation knows of them.

mod functions;
pub(super) mod parts;

use num_complex::Complex;

use super::cast::try_cast;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::tensor::{Element, Float, TypedTensor};
pub(super) use parts::Parts;
pub use parts::joined;

/// The real parts (0) or the imaginary ones (1).
pub fn part<T: Float>(
    op: Operation,
    input: &TypedTensor<Complex<T>>,
    index: usize,
) -> TypedTensor<T> {
    let part = View::from(input).parts()[index].clone();
    let output = TypedTensor::carrying(input.shape(), op.map(input.shape(), &part.into()));
    op.with_gradient(output, input, |_| {
        move |op, dy| {
            let zero = &TypedTensor::zeros([])?;
            if index == 0 { joined(op, dy, zero) } else { joined(op, zero, dy) }
        }
    })
}

pub fn conj<T: Element>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<T> {
    if !T::DTYPE.is_complex() {
        return input.clone();
    }
    let output =
        TypedTensor::carrying(input.shape(), Parts::of(input).conj().store(op, input.shape()));
    op.with_gradient(output, input, |_| |op, dy| Ok(conj(op, dy)))
}

pub fn abs<T: Float>(op: Operation, input: &TypedTensor<Complex<T>>) -> TypedTensor<T> {
    let magnitudes = try_cast::<_, Complex<f64>>(op, input)
        .and_then(|wide| op.map::<f64>(input.shape(), &Parts::of(&wide).abs()))
        .and_then(|magnitudes| try_cast(op, &magnitudes));
    op.with_gradient(TypedTensor::carrying(input.shape(), magnitudes), input, |magnitudes| {
        let input = input.clone();
        move |op, dy| {
            let y = Expr::from(&magnitudes);
            each_part(op, dy.shape(), [&input], |[part]| y.equal(0.0).select(0.0, part / &y * dy))
        }
    })
}

/// `function` of real tensors, or of each part of complex ones.
pub(super) fn each_part<T: Element, const N: usize>(
    op: Operation,
    shape: &[usize],
    inputs: [&TypedTensor<T>; N],
    function: impl Fn([Expr; N]) -> Expr,
) -> Result<TypedTensor<T>> {
    if !T::DTYPE.is_complex() {
        return op.map(shape, &function(inputs.map(Expr::from)));
    }
    let parts = inputs.map(Parts::of);
    let re = function(parts.clone().map(|parts| parts.re));
    let im = function(parts.map(|parts| parts.im));
    Parts { re, im }.store(op, shape)
}

/// `function`, computed in `f64` and rounded once to `T`.
pub(super) fn in_f64<T: Element, const N: usize>(
    op: Operation,
    shape: &[usize],
    inputs: [&TypedTensor<T>; N],
    function: impl FnOnce([Parts; N]) -> Parts,
) -> Result<TypedTensor<T>> {
    let wide: Vec<TypedTensor<Complex<f64>>> =
        inputs.iter().map(|input| try_cast(op, input)).collect::<Result<_>>()?;
    let result = function(std::array::from_fn(|index| Parts::of(&wide[index])));
    try_cast(op, &result.store::<Complex<f64>>(op, shape)?)
}

/// The product along the last axis. Each round multiplies the first half by the second, and an odd
/// value out waits at the end.
pub(super) fn product_of_rows<T: Element>(
    op: Operation,
    mut rows: TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    let last = rows.rank() - 1;
    while let len @ 2.. = rows.shape()[last] {
        let columns = |start, count| View::from(&rows).narrowed(last, start, count);
        let [first, second] = [0, len / 2].map(|start| columns(start, len / 2));
        let shape = first.shape();
        let products = Parts::from(first).times(&second.into()).store(op, &shape)?;
        rows = match len % 2 {
            0 => products,
            _ => op.join(vec![View::from(&products), columns(len - 1, 1)], last)?,
        };
    }
    let shape = &rows.shape()[..last];
    match rows.shape()[last] {
        0 => rows
            .storage()
            .check()
            .and(op.copy(View::from(&TypedTensor::scalar(T::ONE)).broadcast(shape))),
        _ => rows.reshape(shape),
    }
}
