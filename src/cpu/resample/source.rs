//! Reading a frame's pixels at given places, and converting them.
#![allow(unsafe_code)]

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::read;
use crate::cpu::list::List;
use crate::cpu::simd::Isa;
use crate::plan::{Channel, Conversion, Resample, Word};

/// Channels that lie within four bytes of one another, so that one load has them all.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    bytes: &'a [u8],
    input: usize,
    pub start: usize,
    pub strides: [i32; 2],
    pub shifts: [u32; 2],
}

impl Group<'_> {
    /// The part of an address that a row or a column adds.
    #[inline(always)]
    pub fn offset(&self, axis: usize, coordinate: i32) -> i32 {
        (coordinate >> self.shifts[axis]) * self.strides[axis]
    }

    /// The word at each of `offsets` from `row`, with zeros past the plane's end.
    #[inline(never)]
    pub fn load(&self, row: i32, offsets: Offsets, words: &mut [f32]) {
        let (bytes, start) = (self.bytes, self.start as isize + row as isize);
        let pairs = cast_slice_mut(words).iter_mut().zip(offsets.all);
        let [least, most] = offsets.bounds.map(|offset| start + offset as isize);
        if least >= 0 && most + 4 <= bytes.len() as isize {
            for (word, &offset) in pairs {
                // SAFETY: `offset` is within its bounds, so these four bytes are within `bytes`.
                *word = u32::from_le(unsafe {
                    bytes.as_ptr().offset(start + offset as isize).cast::<u32>().read_unaligned()
                });
            }
            return;
        }
        for (word, &offset) in pairs {
            let rest = &bytes[(start + offset as isize) as usize..];
            let cut_short = || rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            *word = rest.first_chunk().map_or_else(cut_short, |&bytes| u32::from_le_bytes(bytes));
        }
    }
}

/// Offsets with their least and their greatest, so that a line of loads is checked once.
#[derive(Clone, Copy)]
pub struct Offsets<'a> {
    all: &'a [i32],
    bounds: [i32; 2],
}

impl<'a> Offsets<'a> {
    #[inline(always)]
    pub fn new(all: &'a [f32]) -> Self {
        let (all, mut bounds) = (cast_slice::<_, i32>(all), [i32::MAX, i32::MIN]);
        for &offset in all {
            bounds = [bounds[0].min(offset), bounds[1].max(offset)];
        }
        Self { all, bounds }
    }
}

pub struct Source<'a> {
    pub plan: &'a Resample,
    pub groups: List<Group<'a>>,
    /// For each channel, its group and its first bit in that group's word.
    places: [(usize, u32); 4],
    /// The conversion's, or zeros.
    rows: [[u32; 4]; 4],
    floor: u32,
    /// Of the result.
    pub channels: usize,
}

impl<'a> Source<'a> {
    pub fn new(plan: &'a Resample, inputs: &[&'a [u8]]) -> Self {
        let mut order: SmallVec<[_; 4]> = plan.channels.iter().enumerate().collect();
        order.sort_unstable_by_key(|(_, channel)| channel.layout.offset);
        let mut groups = List::<Group>::new();
        let mut places = [(0, 0); 4];
        for (index, &Channel { input, ref layout, shifts }) in order {
            let strides = [0, 1].map(|axis| layout.axes[axis].stride as i32);
            let holds_it = |group: &Group| {
                (group.input, group.strides, group.shifts) == (input, strides, shifts)
                    && layout.offset - group.start < 4
            };
            let group = groups.iter().position(holds_it).unwrap_or_else(|| {
                groups.push(Group {
                    bytes: inputs[input],
                    input,
                    start: layout.offset,
                    strides,
                    shifts,
                });
                groups.len() - 1
            });
            places[index] = (group, 8 * (layout.offset - groups[group].start) as u32);
        }
        let mut rows = [[0; 4]; 4];
        for (row, given) in
            rows.iter_mut().zip(plan.conversion.iter().flat_map(|conversion| &conversion.rows))
        {
            *row = given.map(i32::cast_unsigned);
        }
        let floor = plan.conversion.as_ref().map_or(0, |conversion| conversion.floor.into());
        Self { plan, groups, places, rows, floor, channels: plan.output_channels() }
    }

    pub fn converts(&self) -> bool {
        self.plan.conversion.is_some()
    }

    /// What takes `words`, which has a line of `pitch` for each group, to levels.
    #[inline(always)]
    pub fn decoder<'w>(&self, words: &'w [f32], pitch: usize) -> Decoder<'w> {
        let Self { places, rows, floor, .. } = *self;
        let lines = places.map(|(group, _)| &words[group * pitch..][..pitch]);
        Decoder { lines, bits: places.map(|(_, bit)| bit), rows, floor }
    }
}

/// For each channel, its group's words and its first bit in them; and the conversion.
#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    lines: [&'a [f32]; 4],
    bits: [u32; 4],
    rows: [[u32; 4]; 4],
    floor: u32,
}

impl Decoder<'_> {
    /// The levels of the vector of pixels at `at`. Those past the result's channels are arbitrary.
    #[inline(always)]
    pub fn levels<I: Isa, const N: usize, const CONVERTS: bool>(
        &self,
        isa: I,
        at: usize,
    ) -> [Word<I::Vector>; N] {
        let mut bytes = [Word(isa.zero()); 4];
        for (channel, byte) in bytes.iter_mut().enumerate().take(if CONVERTS { 3 } else { N }) {
            *byte = read(isa, self.lines[channel], at) >> self.bits[channel] & 255;
        }
        if !CONVERTS {
            return *bytes.first_chunk().expect("a pixel has at most four channels");
        }
        let [x, y, z, _] = bytes;
        let x = x.int_less(self.floor).then(self.floor, x);
        let mut levels = [x; N];
        for (channel, level) in levels.iter_mut().enumerate() {
            let [a, b, c, d] = self.rows[channel];
            let sum = x.int_mul(a).int_add(y.int_mul(b)).int_add(z.int_mul(c)).int_add(d);
            let whole = sum.int_less(0).then(0, sum) >> Conversion::BITS;
            *level = whole.int_less(255).then(whole, 255);
        }
        levels
    }
}
