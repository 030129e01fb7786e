//! `docs/numerics.md`, made executable: each primitive as plain scalar loops, with no tiles, vectors
//! or threads. Every backend must give these bits.

mod contraction;
mod fft;
mod formula;
mod frames;
mod scalar;
mod sequence;
mod windows;
mod winograd;

use std::sync::Arc;

use samebits::internals::{Buffer, Execute, Input, Plan, Storage, StridedCopy, Width};
use samebits::{Backend, BackwardOps, Executor, KernelError};

pub use scalar::fma;

pub struct ReferenceBackend;

impl Backend for ReferenceBackend {
    fn executor(&self) -> Executor<'_> {
        samebits::internals::executor(self)
    }
}

impl BackwardOps for ReferenceBackend {}

/// An input, read an element at a time.
#[derive(Clone, Copy)]
struct Memory<'a>(&'a [u8]);

impl Memory<'_> {
    fn bits(self, width: Width, address: usize) -> u64 {
        let bit = |index: usize| {
            let at = address * width.bits() + index;
            u64::from(self.0[at / 8] >> (at % 8) & 1) << index
        };
        match width {
            Width::Bits32 => {
                u32::from_le_bytes(self.0[4 * address..][..4].try_into().unwrap()).into()
            }
            Width::Bits64 => u64::from_le_bytes(self.0[8 * address..][..8].try_into().unwrap()),
            _ => (0..width.bits()).map(bit).sum(),
        }
    }

    fn float(self, address: usize) -> f32 {
        f32::from_bits(self.bits(Width::Bits32, address) as u32)
    }

    fn int(self, address: usize) -> i32 {
        self.bits(Width::Bits32, address) as i32
    }
}

impl Execute for ReferenceBackend {
    fn fuses_attention(&self) -> bool {
        false
    }

    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>, KernelError> {
        let inputs: Vec<_> =
            inputs.iter().map(|input| input.bytes().map(Memory)).collect::<Result<_, _>>()?;
        let values = match plan {
            Plan::Map(map, _) => formula::rows(map, 1, &inputs),
            Plan::Rows(rows) => formula::rows(&rows.formula, rows.row_len, &inputs),
            Plan::Reduce(reduce) => formula::reduce(reduce, &inputs),
            Plan::StridedCopy(regions) => assemble(regions, &inputs),
            Plan::Contraction(products) => contraction::run(products, &inputs),
            Plan::ByteContraction(products) => contraction::of_bytes(products, &inputs),
            Plan::Attention(_) | Plan::Recode(_) => {
                unreachable!("fused plans are held to the bits of their parts")
            }
            Plan::Pool(pool) => widened(windows::pool(pool, &inputs)),
            Plan::Gather(gather) => widened(windows::gather(gather, &inputs)),
            Plan::Scatter(scatter) => windows::scatter(scatter, &inputs),
            Plan::Scan(scan) => sequence::scan(scan, &inputs),
            Plan::TopK(least) => widened(sequence::least(least, inputs[0])),
            Plan::Check(check) => widened(check.all(inputs[0].0).collect::<Result<_, _>>()?),
            Plan::Resample(plan) => frames::resample(plan, &inputs),
            Plan::Suppress(plan) => frames::suppress(plan, &inputs),
            Plan::Fft(plan) => fft::run(plan, &inputs),
        };
        let (_, width) = plan.output();
        let mut bytes = vec![0; plan.output_bytes()];
        for (address, value) in values.into_iter().enumerate() {
            let bit = address * width.bits();
            let value = (value & (u64::MAX >> (64 - width.bits()))) << (bit % 8);
            let place = bytes[bit / 8..].iter_mut().zip(value.to_le_bytes());
            place.for_each(|(byte, part)| *byte |= part);
        }
        Ok(Storage::on_host(Buffer::copy_of(&bytes)?))
    }
}

fn assemble(plan: &StridedCopy, inputs: &[Memory]) -> Vec<u64> {
    let mut out = vec![None; plan.len];
    for (region, input) in plan.regions.iter().zip(inputs) {
        for position in 0..region.from.count() {
            out[region.to.address(position)] =
                Some(input.bits(plan.width, region.from.address(position)));
        }
    }
    out.into_iter().map(|value| value.expect("the pieces cover the result")).collect()
}

/// The coordinates of row-major `index` in a grid of `shape`.
fn coordinates<const N: usize>(mut index: usize, shape: [usize; N]) -> [usize; N] {
    let mut coordinates = [0; N];
    for axis in (0..N).rev() {
        (index, coordinates[axis]) = (index / shape[axis], index % shape[axis]);
    }
    coordinates
}

fn widened(words: Vec<u32>) -> Vec<u64> {
    words.into_iter().map(u64::from).collect()
}
