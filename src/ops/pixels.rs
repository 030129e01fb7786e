//! From 8-bit pictures to tensors.

use super::filter::{LONGEST_SIDE, ResizeFilter};
use super::{Expr, Operation, View};
use crate::error::{KernelError, Result};
use crate::plan::{Axis, Blend, FIXED_POINT_BITS, Gather, Layout, Plan};
use crate::tensor::{ByteTensor, IndexTensor, Tensor, Width, element_count};

/// A borrowed picture: rows of interleaved 8-bit channels, such as RGB.
///
/// ```
/// let frame = vec![0_u8; 480 * 640 * 3];
/// let centre = samebits::Pixels::new(&frame, 480, 640, 3)?.crop(0, 80, 480, 480)?;
/// assert_eq!(centre.shape(), [480, 480, 3]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    pub(super) source: PixelData<'a>,
    pub(super) offset: usize,
    shape: [usize; 3],
    pub(super) row_stride: usize,
}

#[derive(Clone, Copy)]
pub(super) enum PixelData<'a> {
    Bytes(&'a [u8]),
    Tensor(&'a ByteTensor),
}

impl std::fmt::Debug for Pixels<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pixels").field("shape", &self.shape).finish_non_exhaustive()
    }
}

impl<'a> Pixels<'a> {
    /// Rows that follow one another without a gap, and fill `bytes`.
    pub fn new(bytes: &'a [u8], height: usize, width: usize, channels: usize) -> Result<Self> {
        let shape = [height, width, channels];
        let len = element_count("Pixels::new", &shape)?;
        if bytes.len() != len {
            let expected = format_args!("{len} bytes, for shape {shape:?}");
            return Err(KernelError::invalid("Pixels::new", "bytes", expected, bytes.len()));
        }
        Ok(Self { source: PixelData::Bytes(bytes), offset: 0, shape, row_stride: width * channels })
    }

    /// Rows that start `row_stride` bytes apart. The last needs no padding.
    pub fn strided(
        bytes: &'a [u8],
        height: usize,
        width: usize,
        channels: usize,
        row_stride: usize,
    ) -> Result<Self> {
        const NAME: &str = "Pixels::strided";
        let shape = [height, width, channels];
        element_count(NAME, &shape)?;
        let row = width * channels;
        if row_stride < row {
            return Err(KernelError::invalid(
                NAME,
                "row_stride",
                format_args!("at least {row}"),
                row_stride,
            ));
        }
        let needed = height
            .checked_sub(1)
            .map_or(0, |gaps| gaps.saturating_mul(row_stride).saturating_add(row));
        if bytes.len() < needed {
            let expected = format_args!("at least {needed} bytes, for shape {shape:?}");
            return Err(KernelError::invalid(NAME, "bytes", expected, bytes.len()));
        }
        let row_stride = if height > 1 { row_stride } else { row };
        Ok(Self { source: PixelData::Bytes(bytes), offset: 0, shape, row_stride })
    }

    /// The pixels of an `[H, W, C]` tensor, wherever it is stored.
    pub fn from_tensor(tensor: &'a ByteTensor) -> Result<Self> {
        let shape: [usize; 3] = tensor.shape().try_into().map_err(|_| {
            let found = format_args!("shape {:?}", tensor.shape());
            KernelError::invalid("Pixels::from_tensor", "tensor", "rank 3, [H, W, C]", found)
        })?;
        Ok(Self {
            source: PixelData::Tensor(tensor),
            offset: 0,
            shape,
            row_stride: shape[1] * shape[2],
        })
    }

    /// A rectangle of these pixels, without a copy.
    pub fn crop(self, top: usize, left: usize, height: usize, width: usize) -> Result<Self> {
        let [rows, columns, channels] = self.shape;
        for (argument, start, len, limit) in
            [("height", top, height, rows), ("width", left, width, columns)]
        {
            if start > limit || len > limit - start {
                let expected = format_args!("a crop within the picture's {limit}");
                return Err(KernelError::invalid(
                    "Pixels::crop",
                    argument,
                    expected,
                    format_args!("{len} from {start}"),
                ));
            }
        }
        let offset = self.offset + top * self.row_stride + left * channels;
        Ok(Self { offset, shape: [height, width, channels], ..self })
    }

    /// `[height, width, channels]`
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// A view of the pixels, and the operation that can read it.
    fn view(&self, op: Operation<'a>) -> (Operation<'a>, View) {
        let strides = [self.row_stride, self.shape[2], 1];
        let axes = self
            .shape
            .iter()
            .zip(strides)
            .map(|(&len, stride)| Axis { len, stride: stride as isize });
        let (op, storage) = match self.source {
            PixelData::Bytes(bytes) => (op.borrowing(bytes), None),
            PixelData::Tensor(tensor) => (op, Some(tensor.storage().clone())),
        };
        (op, View { storage, width: Width::Bits8, layout: Layout::new(self.offset, axes) })
    }
}

pub fn normalize(op: Operation, pixels: Pixels, mean: &[f32], std: &[f32]) -> Result<Tensor> {
    let [height, width, channels] = pixels.shape;
    let (op, view) = pixels.view(op);
    op.map(&[1, height, width, channels], &normalized(op, view.into(), &[channels], mean, std)?)
}

/// The floats for `levels`, whose channels lie as in `per_channel`, a shape.
pub(super) fn normalized(
    op: Operation,
    levels: Expr,
    per_channel: &[usize],
    mean: &[f32],
    std: &[f32],
) -> Result<Expr> {
    let channels = per_channel[0];
    for (argument, values) in [("mean", mean), ("std", std)] {
        let usable = |value: &f32| value.is_finite() && (argument == "mean" || *value != 0.0);
        let found = format_args!("{} values, {values:?}", values.len());
        op.require(
            values.len() == channels,
            argument,
            format_args!("a value for each of {channels} channels"),
            found,
        )?;
        op.require(
            values.iter().all(usable),
            argument,
            "finite values, and no zero in `std`",
            found,
        )?;
    }
    let [mean, std] = [mean, std].map(|values| Tensor::from_vec(per_channel, values.to_vec()));
    Ok((levels.to_float() / 255.0 - &mean?) / &std?)
}

pub fn resize(
    op: Operation,
    pixels: Pixels,
    size: [usize; 2],
    filter: ResizeFilter,
) -> Result<ByteTensor> {
    let [height, width, channels] = pixels.shape;
    for (argument, len) in
        [("pixels", height), ("pixels", width), ("height", size[0]), ("width", size[1])]
    {
        op.require(
            (1..=LONGEST_SIDE).contains(&len),
            argument,
            format_args!("a side of 1 to {LONGEST_SIDE}"),
            len,
        )?;
    }
    op.expect_room::<u8>(&[size[0], size[1], channels])?;
    // Each pass rounds to bytes, so Pillow's order is part of its result.
    let order = if height > 100 * width && size[0] < height { [0, 1] } else { [1, 0] };
    let (op, mut view) = pixels.view(op);
    let mut resized = None;
    for axis in order.into_iter().filter(|&axis| size[axis] != pixels.shape[axis]) {
        view = View::from(&*resized.insert(resize_axis(op, &view, axis, size[axis], filter)?));
    }
    resized.map_or_else(|| op.copy(view), Ok)
}

fn resize_axis(
    op: Operation,
    view: &View,
    axis: usize,
    len: usize,
    filter: ResizeFilter,
) -> Result<ByteTensor> {
    let taps = filter.taps(view.len(axis), len)?;
    let fixed = taps
        .weights
        .iter()
        .map(|weight| (weight * f64::from(1 << FIXED_POINT_BITS)).round() as i32);
    let mut weights = crate::error::try_with_capacity(taps.weights.len())?;
    weights.extend(fixed);
    let weights = IndexTensor::from_vec([weights.len()], weights)?;
    let indices = IndexTensor::from_vec([taps.indices.len()], taps.indices)?;
    let mut shape = view.shape();
    shape[axis] = len;
    op.run(
        &shape,
        &[view.storage.as_ref(), Some(indices.storage()), Some(weights.storage())],
        |_| {
            Ok(Plan::Gather(Gather {
                blend: Blend::FixedPoint,
                outer: shape[..axis].iter().product(),
                rows: len,
                inner: shape[axis + 1..].iter().product(),
                taps: taps.count,
                tables_per_outer: false,
                source_rows: view.len(axis),
                source_offset: view.layout.offset,
                source_outer_stride: view.layout.axes[0].stride as usize,
                source_row_stride: view.layout.axes[axis].stride as usize,
            }))
        },
    )
}
