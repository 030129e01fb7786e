//! How integer codes stand for floats: `(code - zero_point) × scale`.

use std::ops::RangeInclusive;

use super::{IndexTensor, Shape, Tensor, Width};
use crate::error::{KernelError, Result};

/// The type of a [`QuantizedTensor`](super::QuantizedTensor)'s codes. Signed ones are two's
/// complement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias("qint8", "quint8"))]
pub enum QuantType {
    /// -128 to 127.
    I8,
    /// 0 to 255.
    U8,
    /// -8 to 7.
    I4,
    /// 0 to 15.
    U4,
    /// -2 to 1.
    I2,
    /// 0 to 3.
    U2,
}

impl QuantType {
    /// The bits that a code takes.
    pub fn bits(self) -> usize {
        self.width().bits()
    }

    /// The codes that there are.
    ///
    /// ```
    /// assert_eq!(samebits::QuantType::I4.range(), -8..=7);
    /// ```
    pub fn range(self) -> RangeInclusive<i32> {
        self.least()..=self.least() + self.steps()
    }

    pub(crate) fn least(self) -> i32 {
        if matches!(self, Self::I8 | Self::I4 | Self::I2) { -(1 << (self.bits() - 1)) } else { 0 }
    }

    /// The distance from the least code to the greatest, which is also the mask of a code's bits.
    pub(crate) fn steps(self) -> i32 {
        (1 << self.bits()) - 1
    }

    pub(crate) fn width(self) -> Width {
        match self {
            Self::I8 | Self::U8 => Width::Bits8,
            Self::I4 | Self::U4 => Width::Bits4,
            Self::I2 | Self::U2 => Width::Bits2,
        }
    }
}

/// In [`Granularity::Blocks`], a block as long as its axis, whatever that is.
pub const WHOLE_AXIS: usize = usize::MAX;

/// Which elements share a scale and a zero point.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Granularity {
    /// All of them. The scales have shape `[]`.
    Tensor,
    /// Those at one index of this axis. The scales have shape `[length of the axis]`.
    Channel(usize),
    /// Those in a box with these sides, one for each axis; see also [`WHOLE_AXIS`]. The last box along
    /// an axis may be short. The scales have an entry for each box, and the tensor's rank.
    Blocks(Vec<usize>),
}

impl Granularity {
    /// The sides of a block in a tensor of `shape`.
    pub(crate) fn block(&self, operation: &'static str, shape: &[usize]) -> Result<Shape> {
        let mut block = Shape::from_elem(WHOLE_AXIS, shape.len());
        let refuse = |expected| {
            KernelError::invalid(
                operation,
                "granularity",
                format_args!("{expected} of shape {shape:?}"),
                format_args!("{self:?}"),
            )
        };
        match self {
            Self::Tensor => {}
            Self::Channel(axis) => *block.get_mut(*axis).ok_or_else(|| refuse("an axis"))? = 1,
            Self::Blocks(sides) if sides.len() == shape.len() && !sides.contains(&0) => {
                block.copy_from_slice(sides)
            }
            Self::Blocks(_) => return Err(refuse("a side of at least 1 for each axis")),
        }
        Ok(block)
    }

    /// The shape of the scales, given the number of blocks along each axis.
    pub(crate) fn scales_shape<'a>(&self, grid: &'a [usize]) -> &'a [usize] {
        match *self {
            Self::Tensor => &[],
            Self::Channel(axis) => &grid[axis..=axis],
            Self::Blocks(_) => grid,
        }
    }
}

/// The number of blocks along each axis.
pub fn grid_shape(shape: &[usize], block: &[usize]) -> Shape {
    let count =
        |(len, &side): (&usize, &usize)| if side == WHOLE_AXIS { 1 } else { len.div_ceil(side) };
    shape.iter().zip(block).map(count).collect()
}

/// What [`calibrate`](crate::QuantizedOps::calibrate) should find parameters for.
///
/// ```
/// use samebits::{Granularity, QuantScheme, QuantType};
///
/// let activations = QuantScheme::affine(QuantType::U8);
/// let weights = QuantScheme::symmetric(QuantType::I4).granularity(Granularity::Blocks(vec![32, 1]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "qscheme")]
pub struct QuantScheme {
    /// The type of the codes.
    pub code_type: QuantType,
    /// Whether zero is the middle code, wherever the values lie.
    pub symmetric: bool,
    /// One scale for the whole tensor, by default.
    pub granularity: Granularity,
}

impl QuantScheme {
    /// Zero is the middle code: 0 for a signed type, and 128, 8 or 2 for an unsigned one.
    pub fn symmetric(code_type: QuantType) -> Self {
        Self { code_type, symmetric: true, granularity: Granularity::Tensor }
    }

    /// A zero point lets the codes span just the values' range.
    pub fn affine(code_type: QuantType) -> Self {
        Self { symmetric: false, ..Self::symmetric(code_type) }
    }

    /// With this granularity.
    #[must_use]
    pub fn granularity(self, granularity: Granularity) -> Self {
        Self { granularity, ..self }
    }
}

/// Scales and zero points. A code stands for `(code - zero_point) × scale`.
///
/// ```
/// use samebits::{Granularity, QuantParams, QuantType, Tensor};
///
/// let scales = Tensor::from_vec([3], vec![0.5, 0.25, 2.0])?;
/// let columns = QuantParams::new(QuantType::I8, Granularity::Channel(1), &scales, None)?;
/// assert!(QuantParams::per_tensor(QuantType::U8, 0.0, 128).is_err());
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct QuantParams {
    pub(crate) code_type: QuantType,
    pub(crate) granularity: Granularity,
    pub(crate) scales: Tensor,
    pub(crate) zero_points: Option<IndexTensor>,
}

impl QuantParams {
    /// Scales are positive and finite. Zero points are codes, in the shape of the scales; without them
    /// they are 0. Both are read here, to check them.
    pub fn new(
        code_type: QuantType,
        granularity: Granularity,
        scales: &Tensor,
        zero_points: Option<&IndexTensor>,
    ) -> Result<Self> {
        const NAME: &str = "QuantParams::new";
        let mut values = scales.try_data()?.iter().enumerate();
        if let Some((position, scale)) =
            values.find(|(_, scale)| !(1..=f32::MAX.to_bits()).contains(&scale.to_bits()))
        {
            let found = format_args!("{scale} at position {position}");
            return Err(KernelError::invalid(NAME, "scales", "positive, finite scales", found));
        }
        if let Some(points) = zero_points {
            if points.shape() != scales.shape() {
                let expected = format_args!("the shape of the scales, {:?}", scales.shape());
                return Err(KernelError::invalid(
                    NAME,
                    "zero_points",
                    expected,
                    format_args!("shape {:?}", points.shape()),
                ));
            }
            let range = code_type.range();
            let mut values = points.try_data()?.iter().enumerate();
            if let Some((position, point)) = values.find(|(_, point)| !range.contains(point)) {
                let found = format_args!("{point} at position {position}");
                return Err(KernelError::invalid(
                    NAME,
                    "zero_points",
                    format_args!("{code_type:?} codes, {range:?}"),
                    found,
                ));
            }
        }
        Ok(Self {
            code_type,
            granularity,
            scales: scales.clone(),
            zero_points: zero_points.cloned(),
        })
    }

    /// One scale and one zero point for all elements.
    pub fn per_tensor(code_type: QuantType, scale: f32, zero_point: i32) -> Result<Self> {
        let zero_points = (zero_point != 0).then(|| IndexTensor::scalar(zero_point));
        Self::new(code_type, Granularity::Tensor, &Tensor::scalar(scale), zero_points.as_ref())
    }

    /// The type of the codes.
    pub fn code_type(&self) -> QuantType {
        self.code_type
    }

    /// Which elements share a scale.
    pub fn granularity(&self) -> &Granularity {
        &self.granularity
    }

    /// In the shape that the granularity gives.
    pub fn scales(&self) -> &Tensor {
        &self.scales
    }

    /// In the shape of the scales. None means that all are 0.
    pub fn zero_points(&self) -> Option<&IndexTensor> {
        self.zero_points.as_ref()
    }

    /// The sides of a block in a tensor of `shape`, if the scales suit that.
    pub(crate) fn block(&self, operation: &'static str, shape: &[usize]) -> Result<Shape> {
        let block = self.granularity.block(operation, shape)?;
        let grid = grid_shape(shape, &block);
        let wanted = self.granularity.scales_shape(&grid);
        if self.scales.shape() == wanted || (wanted.is_empty() && self.scales.len() == 1) {
            return Ok(block);
        }
        let expected = format_args!(
            "scales of shape {wanted:?}, for {:?} in shape {shape:?}",
            self.granularity
        );
        Err(KernelError::invalid(
            operation,
            "params",
            expected,
            format_args!("shape {:?}", self.scales.shape()),
        ))
    }
}
