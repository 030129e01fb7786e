//! Reductions, which keep their axes with a length of 1, and the other steps that run along an axis.

use samebits::{Backend, CumsumOptions, Extreme, TensorOps};

use super::Term;
use crate::array::{Data, map_numbers};
use crate::data_type::DataType::{Bool, Int32, Int64, Uint64};
use crate::error::Result;

macro_rules! kernel {
    ($method:ident) => {
        |backend, data, axes| Ok(map_numbers!(data, |values| backend.$method(values, axes)?))
    };
}

impl Term<'_> {
    /// The axes are first stored in logical order among themselves, so that the order of summation, and
    /// so the bits, do not depend on the layout.
    fn reduce(
        self,
        axes: &[usize],
        kernel: impl FnOnce(&dyn Backend, &Data, &[usize]) -> Result<Data>,
    ) -> Self {
        self.map(|backend, x| {
            let storage_axes: Vec<_> = (0..x.rank())
                .filter(|&storage_axis| axes.contains(&x.order[storage_axis]))
                .collect();
            let mut order = x.order.clone();
            let ascending = (0..x.rank()).filter(|axis| axes.contains(axis));
            storage_axes
                .iter()
                .zip(ascending)
                .for_each(|(&storage_axis, axis)| order[storage_axis] = axis);
            let x = x.with_order(backend, &order)?;
            let mut shape = x.data.shape().to_vec();
            storage_axes.iter().for_each(|&storage_axis| shape[storage_axis] = 1);
            Ok(x.with_data(kernel(backend, &x.data, &storage_axes)?.reshape(&shape)?))
        })
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(axes, kernel!(reduce_sum)).wrapped()
    }

    pub fn product(self, axes: &[usize]) -> Self {
        self.reduce(axes, kernel!(reduce_prod)).wrapped()
    }

    pub fn max_over(self, axes: &[usize]) -> Self {
        self.extreme(|x| x.reduce(axes, kernel!(reduce_max)))
    }

    pub fn min_over(self, axes: &[usize]) -> Self {
        self.extreme(|x| x.reduce(axes, kernel!(reduce_min)))
    }

    fn extreme(self, reduce: impl FnOnce(Self) -> Self) -> Self {
        match self.data_type() {
            Bool => reduce(self.cast(Int32)).greater(0),
            Uint64 => reduce(self.signed_order()).signed_order(),
            data_type if data_type.is_float() => reduce(self),
            // An empty axis gives an end of the type that holds it.
            data_type => reduce(self)
                .clamp(*data_type.range().start() as i64, *data_type.range().end() as i64),
        }
    }

    /// A mean of integers is cut towards zero, and does not wrap.
    pub fn mean(self, axes: &[usize]) -> Self {
        let data_type = self.data_type();
        if data_type.is_float() {
            return self.reduce(axes, kernel!(mean));
        }
        self.compose(|shape| {
            let count = axes.iter().map(|&axis| shape[axis]).product::<usize>() as i64;
            if data_type.bits() < 64 {
                return Ok((self.cast(Int64).sum(axes) / count).cast(data_type));
            }
            // The sums of the quotients and of the remainders both fit.
            let remainders = (self % count).sum(axes);
            let whole = (self / count).sum(axes) + remainders / count;
            let rest = (remainders % count).sign();
            Ok((whole.sign() * rest).less(0).select(whole + rest, whole))
        })
    }

    /// The first place of each row's extreme, as `int32`.
    pub fn arg_extreme(self, axis: usize, extreme: Extreme) -> Self {
        let places = self.signed_order().reduce(&[axis], |backend, data, axes| {
            Ok(map_numbers!(data, |values| match extreme {
                Extreme::Largest => backend.argmax(values, axes[0])?,
                _ => backend.argmin(values, axes[0])?,
            }))
        });
        places.retyped(Int32)
    }

    /// The start of a stable sort, and its places as `int32`.
    pub fn top_k(self, count: usize, axis: usize, extreme: Extreme) -> [Self; 2] {
        let mut places = self;
        let values = self.signed_order().map(|backend, x| {
            Ok(x.with_data(map_numbers!(&x.data, |values| {
                let (values, indices) =
                    backend.top_k(values, count, x.storage_axis(axis), extreme)?;
                places = self.terms.of(&x.with_data(indices).with_type(Int32));
                values
            })))
        });
        [values.signed_order(), places]
    }

    pub fn cumsum(self, axis: usize, options: &CumsumOptions) -> Self {
        let sums = self.map(|backend, x| {
            Ok(x.with_data(map_numbers!(&x.data, |values| backend.cumsum(
                values,
                x.storage_axis(axis),
                options
            )?)))
        });
        sums.wrapped()
    }
}
