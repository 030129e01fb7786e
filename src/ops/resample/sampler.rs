//! Tables for sampling at coordinates that are themselves data. They are worked out an axis at a
//! time, and then combined.

use crate::error::Result;
use crate::ops::filter::LONGEST_SIDE;
use crate::ops::table::Table;
use crate::ops::{Expr, Operation, View};
use crate::tensor::{IndexTensor, Shape, Tensor};

/// What samples read along one axis. Each view is `[taps, samples…]`, and broadcasts to the samples.
#[derive(Clone)]
pub struct AxisTaps {
    pub len: usize,
    /// -1 where a tap is left out.
    pub coordinates: View,
    pub weights: Option<View>,
}

impl AxisTaps {
    /// Taps at the whole numbers `pixel` over `domain`, left out unless within the axis and `wanted`.
    pub fn new(
        op: Operation,
        domain: &[usize],
        len: usize,
        pixel: &Expr,
        wanted: Option<Expr>,
    ) -> Result<Self> {
        // Beyond this an `f32` cannot tell neighbouring pixels apart.
        let expected = format_args!("sides of at most {LONGEST_SIDE}");
        op.require(len <= LONGEST_SIDE, "input", expected, len)?;
        let exists = pixel.greater(-1.0) & pixel.less(len as f32);
        let used = wanted.into_iter().fold(exists, |exists, wanted| exists & wanted);
        let coordinates: IndexTensor = op.map(domain, &used.select(pixel.to_int(), -1))?;
        Ok(Self { len, coordinates: (&coordinates).into(), weights: None })
    }

    /// One tap at each of `coordinates`, which lie within the axis.
    pub fn picking(len: usize, coordinates: &IndexTensor, samples: &[usize]) -> Self {
        Self {
            len,
            coordinates: View::shaped(coordinates, &[&[1], samples].concat()),
            weights: None,
        }
    }

    pub fn weighted(&self, op: Operation, weight: &Expr) -> Result<Self> {
        let weights: Tensor = op.map(&self.coordinates.shape(), weight)?;
        Ok(Self { weights: Some((&weights).into()), ..self.clone() })
    }
}

/// The two pixels around each coordinate, over a domain that has an axis for them.
pub struct Linear {
    pub pixel: Expr,
    pub share: Expr,
    /// The derivative of the share.
    pub slope: Expr,
}

impl Linear {
    pub fn around(at: &Expr, domain: &[usize], axis: usize) -> Self {
        let far = Expr::position(domain, &[(axis, 1)]);
        let low = at.floor();
        let fraction = at - &low;
        Self {
            pixel: low + far.to_float(),
            share: far.select(&fraction, fraction.complement()),
            slope: far.select(1.0, -1.0),
        }
    }
}

/// The table for every combination of the axes' taps, which address a row-major source. With
/// `per_outer`, the first axis of `samples` is the source's outer one.
pub fn combine(
    op: Operation,
    axes: &[AxisTaps],
    samples: &[usize],
    per_outer: bool,
) -> Result<Table> {
    let counts: Shape = axes.iter().map(|axis| axis.coordinates.len(0)).collect();
    let domain = [&counts, samples].concat();
    let place = |view: &View, axis: usize| {
        let taps = view.len(0);
        Expr::from((axis + 1..axes.len()).fold(view.clone(), |view, _| view.split(0, [taps, 1])))
    };
    let coordinates = axes.iter().enumerate().map(|(index, axis)| {
        let coordinate = place(&axis.coordinates, index);
        (coordinate.clone(), coordinate, axis.len as i32)
    });
    let (row, any, _) = coordinates
        .reduce(|(row, any, _), (next, _, len)| (row.int_mul(len).int_add(&next), any | next, len))
        .expect("there is an axis");
    let weights = axes
        .iter()
        .enumerate()
        .filter_map(|(index, axis)| Some(place(axis.weights.as_ref()?, index)));
    let weight = weights.reduce(|product, next| product * next);
    Ok(Table {
        indices: op.map(&domain, &any.int_less(0).select(-1, row))?,
        weights: weight.map(|weight| op.map(&domain, &weight)).transpose()?,
        taps: counts.iter().product(),
        rows: samples[usize::from(per_outer)..].iter().product(),
        per_outer,
    })
}

/// For each sample, the sum over the channels of `upstream` times what `table` gathers: the gradient
/// of whatever the table's weights are the derivative for.
pub fn correlate(
    op: Operation,
    table: &Table,
    input: &Tensor,
    source @ [outer, _, channels]: [usize; 3],
    upstream: &Tensor,
) -> Result<Tensor> {
    let shape = [outer * table.rows, channels];
    let samples = table.gather(op, input, source, &shape)?;
    op.along(&shape, &[1], &(Expr::from(&samples) * View::shaped(upstream, &shape)).sum())
}
