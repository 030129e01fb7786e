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
    pub fn load(&self, row: i32, offsets: &[f32], words: &mut [f32]) {
        #[cold]
        fn last_word(bytes: &[u8]) -> u32 {
            bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
        }

        let Self { bytes, start, .. } = *self;
        let start = start.wrapping_add_signed(row as isize);
        let whole = bytes.len().saturating_sub(3);
        for (word, &offset) in cast_slice_mut(words).iter_mut().zip(cast_slice::<_, i32>(offsets)) {
            let at = start.wrapping_add_signed(offset as isize);
            *word = match at < whole {
                // SAFETY: four bytes from `at` lie within `bytes`.
                true => {
                    u32::from_le(unsafe { bytes.as_ptr().add(at).cast::<u32>().read_unaligned() })
                }
                false => last_word(&bytes[at..]),
            };
        }
    }
}

pub struct Source<'a> {
    pub plan: &'a Resample,
    pub groups: List<Group<'a>>,
    /// For each channel, its group and its first bit in that group's word.
    places: [(usize, u32); 4],
    /// The conversion's, or none.
    rows: [[u32; 4]; 4],
    floor: Option<u32>,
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
        let floor = plan.conversion.as_ref().map(|conversion| conversion.floor.into());
        Self { plan, groups, places, rows, floor, channels: plan.output_channels() }
    }

    /// The levels of a vector of pixels, from `at` in `words`, which has a line of `pitch` for each group.
    /// Those past the result's channels are arbitrary.
    #[inline(always)]
    pub fn levels<I: Isa>(
        &self,
        isa: I,
        words: &[f32],
        pitch: usize,
        at: usize,
    ) -> [Word<I::Vector>; 4] {
        let mut bytes = [Word(isa.zero()); 4];
        for (byte, (group, bit)) in bytes.iter_mut().zip(self.places) {
            *byte = read(isa, words, group * pitch + at) >> bit & 255;
        }
        let Some(floor) = self.floor else { return bytes };
        let [x, y, z, _] = bytes;
        let x = x.int_less(floor).then(floor, x);
        for (channel, (level, [a, b, c, d])) in bytes.iter_mut().zip(self.rows).enumerate() {
            if channel < self.channels {
                let sum = x.int_mul(a).int_add(y.int_mul(b)).int_add(z.int_mul(c)).int_add(d);
                let whole = sum.int_less(0).then(0, sum) >> Conversion::BITS;
                *level = whole.int_less(255).then(whole, 255);
            }
        }
        bytes
    }
}
