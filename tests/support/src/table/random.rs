//! Seeded inputs that are the same on every machine.

use std::ops::{Range, RangeInclusive};

use samebits::{ByteTensor, IndexTensor, MaskTensor, Tensor};

/// The SplitMix64 generator.
pub struct Random(u64);

impl Random {
    /// Equal seeds give equal streams.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A whole number in the range.
    pub fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + (self.bits() % (range.end() - range.start() + 1) as u64) as usize
    }

    /// True half the time.
    pub fn coin(&mut self) -> bool {
        self.bits() & 1 == 1
    }

    /// One of the choices.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.size(0..=choices.len() - 1)].clone()
    }

    /// A tensor of whatever `draw` gives.
    pub fn tensor_of(&mut self, shape: &[usize], mut draw: impl FnMut(&mut Self) -> f32) -> Tensor {
        let values = (0..shape.iter().product()).map(|_| draw(self)).collect();
        Tensor::from_vec(shape, values).expect("the shape fits the elements")
    }

    /// Uniform values. Drawn in f64, so that even small ones use every bit of the significand and
    /// a changed order of additions shows.
    pub fn uniform(&mut self, shape: &[usize], range: Range<f64>) -> Tensor {
        self.tensor_of(shape, |random| {
            let fraction = (random.bits() >> 11) as f64 / (1u64 << 53) as f64;
            (range.start + fraction * (range.end - range.start)) as f32
        })
    }

    /// Uniform values between -1 and 1.
    pub fn tensor(&mut self, shape: &[usize]) -> Tensor {
        self.uniform(shape, -1.0..1.0)
    }

    /// Whole numbers from zero to under `limit`, held as f32.
    pub fn whole_numbers(&mut self, shape: &[usize], limit: usize) -> Tensor {
        self.tensor_of(shape, |random| random.size(0..=limit - 1) as f32)
    }

    /// Indices from zero to under `limit`.
    pub fn indices(&mut self, shape: &[usize], limit: usize) -> IndexTensor {
        let values = (0..shape.iter().product()).map(|_| self.size(0..=limit - 1) as i32).collect();
        IndexTensor::from_vec(shape, values).expect("the shape fits the elements")
    }

    /// Rows of `x1 y1 x2 y2` inside a square, each up to half as wide and half as high as it.
    pub fn boxes_within(&mut self, count: usize, side: f32) -> Tensor {
        let mut boxes = self.uniform(&[count, 4], 0.0..1.0);
        for corners in boxes.data_mut().chunks_mut(4) {
            for axis in 0..2 {
                let length = corners[axis + 2] * side / 2.0;
                corners[axis] *= side - length;
                corners[axis + 2] = corners[axis] + length;
            }
        }
        boxes
    }

    /// A mask that is true three times in four.
    pub fn mask(&mut self, shape: &[usize]) -> MaskTensor {
        let values = (0..shape.iter().product()).map(|_| self.size(0..=3) > 0).collect();
        MaskTensor::from_vec(shape, values).expect("the shape fits the elements")
    }

    /// Uniform bytes.
    pub fn bytes(&mut self, shape: &[usize]) -> ByteTensor {
        let values = (0..shape.iter().product()).map(|_| self.bits() as u8).collect();
        ByteTensor::from_vec(shape, values).expect("the shape fits the elements")
    }
}
