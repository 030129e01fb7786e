//! How a convolution's or a pool's window slides.

use samebits::{Pad, PadMode, Padding};

use super::Call;
use crate::array::Array;
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    Explicit,
    Valid,
    SameUpper,
    SameLower,
}

pub struct Window {
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub auto_pad: AutoPad,
    /// Before and after each axis.
    pub pads: Vec<(usize, usize)>,
}

/// A window over one axis, with everything worked out.
pub struct Reach {
    pub len: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
    pub outputs: usize,
}

impl Reach {
    pub fn span(&self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }
}

impl Window {
    pub fn over(call: &Call, images: &Array) -> Result<Self> {
        require!(images.rank() >= 3, "expected spatial axes, found shape {:?}", images.shape());
        Self::of(call, images.rank() - 2)
    }

    pub fn of(call: &Call, rank: usize) -> Result<Self> {
        use AutoPad::*;
        let modes = [
            ("NOTSET", Explicit),
            ("", Explicit),
            ("VALID", Valid),
            ("SAME_UPPER", SameUpper),
            ("SAME_LOWER", SameLower),
        ];
        let auto_pad = call.attributes.choice("auto_pad", &modes)?;
        let pads = call
            .lengths("pads", 2 * rank)?
            .filter(|_| auto_pad == Explicit)
            .unwrap_or(vec![0; 2 * rank]);
        let strides = call.lengths("strides", rank)?.unwrap_or(vec![1; rank]);
        let dilations = call.lengths("dilations", rank)?.unwrap_or(vec![1; rank]);
        require!(
            !strides.contains(&0) && !dilations.contains(&0),
            "a stride or a dilation cannot be 0"
        );
        for &number in [&pads, &strides, &dilations].into_iter().flatten() {
            limits::ELEMENTS.check(number as u128)?;
        }
        Ok(Self {
            strides,
            dilations,
            auto_pad,
            pads: (0..rank).map(|axis| (pads[axis], pads[rank + axis])).collect(),
        })
    }

    /// With no stride and no padding.
    pub fn dilated_only(&self) -> Self {
        let rank = self.strides.len();
        Self {
            strides: vec![1; rank],
            dilations: self.dilations.clone(),
            auto_pad: AutoPad::Valid,
            pads: vec![(0, 0); rank],
        }
    }

    pub fn padding(&self) -> Padding {
        match self.auto_pad {
            AutoPad::SameUpper => Padding::SameUpper,
            AutoPad::SameLower => Padding::SameLower,
            _ => Padding::sides(&self.pads),
        }
    }

    /// For each axis, what a `SAME` mode cuts off its start: a stride that outruns the window makes the
    /// padding negative. The standard does not say how that is halved, so this is as in ONNX Runtime.
    pub fn cropped(&self, lens: &[usize], kernel: &[usize]) -> Vec<usize> {
        let of = |(axis, (&len, &taps)): (usize, (&usize, &usize))| {
            let stride = self.strides[axis];
            let last_tap = taps.saturating_sub(1).saturating_mul(self.dilations[axis]);
            let unread = (len.saturating_sub(1) % stride).saturating_sub(last_tap);
            match self.auto_pad {
                AutoPad::SameUpper => unread / 2,
                AutoPad::SameLower => unread.saturating_sub(1) / 2,
                _ => 0,
            }
        };
        lens.iter().zip(kernel).enumerate().map(of).collect()
    }

    /// With `rounds_up`, a last window may hang over the end, if it starts before the padding there.
    pub fn reach(&self, lens: &[usize], kernel: &[usize], rounds_up: bool) -> Result<Vec<Reach>> {
        require!(limits::ELEMENTS.check_shape(kernel)? > 0, "a window cannot be {kernel:?}");
        let over = |axis: usize| {
            let len = limits::ELEMENTS.check(lens[axis] as u128)?;
            let stride = self.strides[axis];
            let span = (kernel[axis] - 1) * self.dilations[axis] + 1;
            let total =
                (len.div_ceil(stride).saturating_sub(1) * stride + span).saturating_sub(len);
            let (before, after) = match self.auto_pad {
                AutoPad::SameUpper => (total / 2, total - total / 2),
                AutoPad::SameLower => (total - total / 2, total / 2),
                _ => self.pads[axis],
            };
            let padded = before + len + after;
            let room = if rounds_up { padded + stride - 1 } else { padded };
            require!(
                span <= room,
                "a window of {span} does not fit an axis of {padded}, padding included"
            );
            let last = (room - span) / stride;
            let outputs = last + usize::from(!rounds_up || last * stride < before + len);
            Ok(Reach {
                len,
                taps: kernel[axis],
                stride,
                dilation: self.dilations[axis],
                before,
                after,
                outputs,
            })
        };
        (0..lens.len()).map(over).collect()
    }
}

/// For each tap in row-major order, what it sees in every window of `[N, C, spatial…]`: `fill` outside.
pub fn taps<'a>(x: Term<'a>, reach: &[Reach], fill: f64) -> Result<Vec<Term<'a>>> {
    let count = limits::UNROLLED.check(reach.iter().map(|axis| axis.taps as u128).product())?;
    let covered =
        |axis: &Reach| axis.outputs.checked_sub(1).map_or(0, |steps| steps * axis.stride + 1);
    let side = |axis: &Reach| {
        let after = (covered(axis) + axis.span() - 1).saturating_sub(axis.before + axis.len);
        Pad::new(axis.before as isize, after as isize)
    };
    let sides: Vec<_> = [Pad::default(); 2].into_iter().chain(reach.iter().map(side)).collect();
    let padded = x.pad(&sides, PadMode::Constant(x.terms.number(fill, x.data_type())));
    let tap = |mut index: usize| {
        let part = |(number, axis): (usize, &Reach)| {
            let start = index % axis.taps * axis.dilation;
            index /= axis.taps;
            (number + 2, start..start + covered(axis), axis.stride)
        };
        padded.slice(&reach.iter().enumerate().rev().map(part).collect::<Vec<_>>())
    };
    Ok((0..count).map(tap).collect())
}
