//! Matrix products, by NumPy's rules.

use samebits::{Backend, DotDimensions, MatmulOptions, TensorOps};

use super::Term;
use crate::array::{Array, Data, broadcast_shape, map_numbers};
use crate::error::{Result, require};
use crate::limits;

impl Term<'_> {
    pub fn matmul(self, rhs: Self) -> Self {
        let product = |lhs: Self, rhs: Self| {
            lhs.map(|backend, lhs| of_matrices(backend, &lhs, &rhs.array()?))
        };
        self.with_vector_promotion(rhs.held_like(self), product).wrapped()
    }

    /// As the right operand of [`matmul`](Self::matmul), it is packed once and the copy is kept.
    pub fn as_weights(self) -> Self {
        self.contiguous().map(|_, matrix| Ok(matrix.constant()))
    }

    /// Promotes vectors to matrices, calls `product`, and drops the added axes from its result.
    pub fn with_vector_promotion(
        self,
        rhs: Self,
        product: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        self.compose(|own| {
            let other = rhs.shape()?;
            let agree =
                own.last().is_some() && own.last() == other.get(other.len().saturating_sub(2));
            require!(agree, "shapes {own:?} and {other:?} cannot be multiplied");
            let left = if own.len() == 1 { vec![1, own[0]] } else { own.to_vec() };
            let right = if other.len() == 1 { vec![other[0], 1] } else { other.clone() };
            let mut shape = broadcast_shape(&left[..left.len() - 2], &right[..right.len() - 2])?;
            shape.extend((own.len() > 1).then(|| left[left.len() - 2]));
            shape.extend((other.len() > 1).then(|| right[right.len() - 1]));
            limits::ELEMENTS.check_shape(&shape)?;
            Ok(product(self.reshape(&left), rhs.reshape(&right)).reshape(&shape))
        })
    }
}

fn of_matrices(backend: &dyn Backend, lhs: &Array, rhs: &Array) -> Result<Array> {
    if !matches!(lhs.data, Data::Float(_)) {
        return of_any_type(backend, lhs, rhs);
    }
    if rhs.rank() == 2 && rhs.is_constant {
        // Rows are independent, so the leading axes can keep any storage order.
        let rows = lhs.with_innermost(backend, &[lhs.rank() - 1])?;
        return Ok(rows.with_data(backend.linear(
            &rows.floats()?,
            &rhs.contiguous(backend)?.floats()?,
            None,
        )?));
    }
    let is_transposed = rhs.storage_axis(rhs.rank() - 2) > rhs.storage_axis(rhs.rank() - 1);
    let rhs = if is_transposed { rhs.matrix_transposed() } else { rhs.clone() }
        .contiguous(backend)?
        .floats()?;
    let options = MatmulOptions::new().transpose_rhs(is_transposed);
    Ok(Array::new(
        backend.batched_matmul(&lhs.contiguous(backend)?.floats()?, &rhs, &options)?,
        lhs.data_type,
    ))
}

fn of_any_type(backend: &dyn Backend, lhs: &Array, rhs: &Array) -> Result<Array> {
    let left = lhs.shape();
    let right = rhs.shape();
    let batch = broadcast_shape(&left[..left.len() - 2], &right[..right.len() - 2])?;
    let stretched = |array: &Array, shape: &[usize]| {
        array
            .broadcast_to(backend, &[&batch, &shape[shape.len() - 2..]].concat())?
            .contiguous(backend)
    };
    let lhs = stretched(lhs, &left)?;
    let (rhs, dimensions) = match right.len() {
        2 => (rhs.contiguous(backend)?, DotDimensions::new().contracting(batch.len() + 1, 0)),
        _ => {
            let dimensions = DotDimensions::new().contracting(batch.len() + 1, batch.len());
            (
                stretched(rhs, &right)?,
                (0..batch.len()).fold(dimensions, |dimensions, axis| dimensions.batch(axis, axis)),
            )
        }
    };
    Ok(Array::new(
        map_numbers!(&lhs.data, |lhs| backend.dot(lhs, rhs.data.typed()?, &dimensions)?),
        lhs.data_type,
    ))
}
