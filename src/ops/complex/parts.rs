//! A complex value as two real formulas, and the tensor that is made of them.

use crate::error::Result;
use crate::ops::{Expr, Operation, View};
use crate::tensor::{Element, TypedTensor, count_of};

/// A complex value at each position.
#[derive(Clone)]
pub(in crate::ops) struct Parts {
    pub re: Expr,
    pub im: Expr,
}

impl From<View> for Parts {
    fn from(view: View) -> Self {
        let [re, im] = view.parts().map(Expr::from);
        Self { re, im }
    }
}

impl Parts {
    pub fn of<T: Element>(tensor: &TypedTensor<T>) -> Self {
        View::from(tensor).into()
    }

    /// Each product is rounded, so it commutes, and `z × conj(z)` is real.
    pub fn times(&self, other: &Self) -> Self {
        Self {
            re: &self.re * &other.re - &self.im * &other.im,
            im: &self.re * &other.im + &self.im * &other.re,
        }
    }

    pub fn conj(&self) -> Self {
        Self { re: self.re.clone(), im: -&self.im }
    }

    pub fn store<T: Element>(&self, op: Operation, shape: &[usize]) -> Result<TypedTensor<T>> {
        count_of::<T>(op.name, shape)?;
        joined(op, &op.map(shape, &self.re)?, &op.map(shape, &self.im)?)
    }
}

/// The complex tensor with these parts, which broadcast.
pub fn joined<T: Element>(
    op: Operation,
    re: &TypedTensor<T::Part>,
    im: &TypedTensor<T::Part>,
) -> Result<TypedTensor<T>> {
    let shape = op.broadcast("imag", re.shape(), im.shape())?;
    let with_part_axis = |part: &TypedTensor<T::Part>| {
        View::shaped(part, &[part.shape(), &[1]].concat()).broadcast(&[&shape[..], &[1]].concat())
    };
    let parts = op.join(vec![with_part_axis(re), with_part_axis(im)], shape.len())?;
    Ok(TypedTensor::from_parts(&parts))
}
