//! The primitive that takes a frame's pixels to a network's input: convert, blend, fill and normalise.

use smallvec::SmallVec;

use super::Layout;
use crate::tensor::Width;

/// `[images, height, width, channels]` levels, each a blend of one frame's converted pixels. It is all in
/// integers, and a coordinate is held to the frame before it is read, whatever the table says.
///
/// Its inputs are the frame's planes, the table that [`Sampling`] describes, and then, if it `normalises`,
/// the float for each level as `[channels, 256]`.
#[derive(Clone, Debug)]
pub struct Resample {
    /// The frame's height and width.
    pub frame: [usize; 2],
    /// One to four, or three for a conversion.
    pub channels: SmallVec<[Channel; 4]>,
    /// Without one, each channel is a channel of the result.
    pub conversion: Option<Conversion>,
    pub sampling: Sampling,
    pub images: usize,
    pub size: [usize; 2],
    /// The levels of what lies outside the frame.
    pub fill: [u8; 4],
    pub normalises: bool,
}

/// Where the bytes of one channel lie.
#[derive(Clone, Debug)]
pub struct Channel {
    pub input: usize,
    /// Its rows and its columns.
    pub layout: Layout,
    /// What a pixel's row and column are shifted right by: 1 where chroma is subsampled.
    pub shifts: [u32; 2],
}

impl Channel {
    /// How many inputs come before the table: those up to the last that one of `channels` reads.
    pub fn planes(channels: &[Self]) -> usize {
        channels.iter().map(|channel| channel.input + 1).fold(0, usize::max)
    }
}

/// A level is `(a * max(x, floor) + b * y + c * z + d) >> BITS`, held to a byte, of the three channels.
#[derive(Clone, Debug)]
pub struct Conversion {
    pub floor: u8,
    /// `[a, b, c, d]` for each channel of the result.
    pub rows: SmallVec<[[i32; 4]; 4]>,
}

impl Conversion {
    pub const BITS: u32 = 20;
}

/// How a result's pixel is made.
///
/// All but `Points` have a table of `[images, 2, TAP_FIELDS, longer side]`, for the rows and then the
/// columns. The fields are the first tap, the last, the weight of each, and that of every tap between them. A
/// negative first tap marks the fill, which lies at the ends. The total weight is constant along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// The first tap.
    Nearest,
    /// Two taps, with weights out of 2¹¹. A line's sum loses four bits, and each of the two products 16
    /// more, and their sum is rounded half up.
    Linear,
    /// Two taps, with weights out of 2⁸, rounded half up once.
    LinearExact,
    /// The mean along a line, rounded half up to 2⁻⁸, and the mean of those, rounded half up. No pixel
    /// has more taps than this.
    Area { most_taps: usize },
    /// A table of `[images, height, 2, width]`: a row and a column in units of 2⁻¹¹. With `blends`, the four
    /// pixels around that point are weighed, and rounded half up once. Those outside the frame are the fill.
    Points { blends: bool },
}

impl Sampling {
    pub const TAP_FIELDS: usize = 5;
    /// Of the weights of `Linear`, and of the coordinates of `Points`.
    pub const BITS: u32 = 11;
}

impl Resample {
    /// An area's sums then fit 32 bits.
    pub const LONGEST_SIDE: usize = 1 << 15;

    pub fn output_channels(&self) -> usize {
        self.conversion.as_ref().map_or(self.channels.len(), |conversion| conversion.rows.len())
    }

    pub fn output_len(&self) -> usize {
        self.images * self.size[0] * self.size[1] * self.output_channels()
    }

    pub fn width(&self) -> Width {
        if self.normalises { Width::Bits32 } else { Width::Bits8 }
    }

    pub fn table_input(&self) -> usize {
        Channel::planes(&self.channels)
    }

    pub fn table_shape(&self) -> [usize; 4] {
        let [height, width] = self.size;
        match self.sampling {
            Sampling::Points { .. } => [self.images, height, 2, width],
            _ => [self.images, 2, Sampling::TAP_FIELDS, height.max(width)],
        }
    }
}
