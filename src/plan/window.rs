//! The geometry of a window that slides along one axis.

/// Tap `k` of output `o` reads coordinate `start + o × stride + k × dilation`. Coordinates outside
/// `0..input` are padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowAxis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: isize,
    pub start: isize,
}

impl WindowAxis {
    /// Stands in for an axis that a 1-D or 2-D window lacks.
    pub const UNIT: Self =
        Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, start: 0 };

    /// The coordinate of an output's first tap.
    pub fn origin(&self, output: usize) -> isize {
        self.start + (output * self.stride) as isize
    }

    /// The greatest common divisor of the stride and the dilation, which is positive.
    pub fn common_step(&self) -> usize {
        gcd(self.stride, self.dilation as usize)
    }

    /// Whether the window at `origin` has no tap in the padding.
    pub fn is_inside(&self, origin: isize) -> bool {
        let last = origin + (self.kernel as isize - 1) * self.dilation;
        origin.cast_unsigned() < self.input && last.cast_unsigned() < self.input
    }
}

/// The greatest common divisor. That of 0 and `n` is `n`.
pub fn gcd(mut common: usize, mut rest: usize) -> usize {
    while rest != 0 {
        (common, rest) = (rest, common % rest);
    }
    common
}
