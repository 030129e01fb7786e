//! A convolution's patches as a tensor.

use crate::error::Result;
use crate::ops::conv::ConvOptions;
use crate::ops::table::Table;
use crate::ops::window::{Sliding, split_images};
use crate::ops::{Expr, Operation};
use crate::tensor::{Shape, Tensor, element_count};

struct Patches {
    table: Table,
    /// Images, pixels and channels.
    source: [usize; 3],
    shape: Shape,
}

impl Patches {
    /// `argument` is the caller's name for `shape`.
    fn new(
        op: Operation,
        argument: &'static str,
        shape: &[usize],
        kernel: &[usize],
        ConvOptions { stride, dilation, padding, groups, .. }: &ConvOptions,
    ) -> Result<Self> {
        let (images, spatial, channels) = split_images(op, argument, shape)?;
        op.require(*groups == 1, "groups", 1, groups)?;
        let window =
            Sliding { kernel, stride, dilation, padding, ceil_mode: false }.over(op, spatial)?;
        let pixels = spatial.iter().product();
        op.expect_indexable(argument, pixels, "pixels in an image")?;

        let rank = window.rank;
        let axes = &window.axes[3 - window.rank..];
        let mut domain: Shape =
            axes.iter().map(|axis| axis.output).chain(kernel.iter().copied()).collect();
        element_count(op.name, &[&domain[..], &[images, channels]].concat())?;
        let shape = window.output_shape(images, kernel.iter().product::<usize>() * channels);
        if shape.contains(&0) {
            domain[0] = 0;
        }
        let mut pixel = Expr::from(0);
        let mut inside = Expr::from(1);
        for (index, axis) in axes.iter().enumerate() {
            let strides = [(index, axis.stride as isize), (rank + index, axis.dilation)];
            let at = Expr::position(&domain, &strides).int_add(axis.start as i32);
            inside = inside & Expr::from(-1).int_less(&at) & at.int_less(axis.input as i32);
            pixel = pixel.int_mul(axis.input as i32).int_add(at);
        }
        let table = Table::copying(op.map(&domain, &inside.select(pixel, -1))?);
        Ok(Self { table, source: [images, pixels, channels], shape })
    }
}

pub fn unfold(
    op: Operation,
    input: &Tensor,
    kernel: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let Patches { table, source, shape } =
        Patches::new(op, "input", input.shape(), kernel, options)?;
    table.gather(op, input, source, &shape)
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    input_shape: &[usize],
    kernel: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let Patches { table, source, shape } =
        Patches::new(op, "input_shape", input_shape, kernel, options)?;
    op.expect_shape("upstream", upstream, &shape)?;
    table.scatter(op, upstream, source, input_shape, None)
}
