//! Kernels on 8-bit codes: `codes = epilogue((A - zero_point) × B)`, with exact `i32` sums.
//!
//! | File | Job |
//! |---|---|
//! | [`gemm`] | The loop nest, and the im2col copy of A |
//! | [`pack`] | Each unit's layout of B |
//! | [`vectors`] | The microkernel for 16-bit pairs, VNNI and `sdot` |
//! | `amx`, `i8mm` | The microkernels for matrix units |
//! | [`depthwise`] | Depthwise convolutions |
//! | [`epilogue`], [`lookup`] | From sums to codes, and from codes to codes |

#[cfg(target_arch = "x86_64")]
mod amx;
mod depthwise;
mod epilogue;
mod gemm;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod i8mm;
mod lookup;
mod pack;
mod tile;
mod vectors;

use std::sync::Arc;

#[cfg(target_arch = "x86_64")]
use amx as matrix;
use epilogue::Target;
pub use epilogue::recode;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
use i8mm as matrix;
use pack::{Format, Weights};

use super::Cpu;
use super::memory::Shared;
use crate::error::Result;
use crate::plan::{ByteContraction, Gemm, Input, IntegerUnit};
use crate::tensor::Storage;

#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon"))))]
mod matrix {
    pub const SHAPE: super::tile::Shape =
        super::tile::Shape { rows: 1, lanes: 1, group: 1, depth: 1 };
    pub const LEAST_DEPTH: usize = 0;

    pub fn is_available(_: crate::cpu::Vectors) -> bool {
        false
    }

    pub fn with_unit(_: impl FnOnce()) {
        unreachable!("this processor has no matrix unit")
    }

    #[expect(unsafe_code, reason = "it has the signature of the real ones")]
    pub unsafe fn multiply(_: super::tile::Tile) {
        unreachable!("this processor has no matrix unit")
    }
}

impl Cpu {
    /// Those that it has and may use, slowest first.
    pub fn integer_units(&self) -> impl Iterator<Item = IntegerUnit> {
        let all = [IntegerUnit::Widening, IntegerUnit::DotProduct, IntegerUnit::Matrix];
        all.into_iter().take_while(|&unit| {
            unit <= self.integer_limit
                && match unit {
                    IntegerUnit::Widening => true,
                    IntegerUnit::DotProduct => self.vectors.has_dot_products(),
                    IntegerUnit::Matrix => matrix::is_available(self.vectors),
                }
        })
    }
}

fn format_for(cpu: &Cpu, gemm: &Gemm) -> Format {
    let lanes = cpu.vectors.lanes();
    if gemm.is_depthwise() {
        return Format::depthwise();
    }
    match cpu.integer_units().last() {
        Some(IntegerUnit::Matrix) if gemm.depth() >= matrix::LEAST_DEPTH => {
            Format { unit: IntegerUnit::Matrix, shape: matrix::SHAPE }
        }
        Some(IntegerUnit::Widening) | None => vectors::format(IntegerUnit::Widening, lanes),
        Some(_) => vectors::format(IntegerUnit::DotProduct, lanes),
    }
}

pub fn contract(cpu: &Cpu, plan: &ByteContraction, inputs: &[Input], out: &mut [u8]) -> Result<()> {
    let lhs = inputs[0].bytes()?;
    let residual = inputs.get(2).map_or(Ok(&[][..]), |input| input.bytes())?;
    let target = &Target { vectors: cpu.vectors, plan, residual, out: Shared::new(out) };
    plan.gemms.iter().try_for_each(|gemm| {
        let format = format_for(cpu, gemm);
        let run = |weights: Weights| match gemm.is_depthwise() {
            true => depthwise::run(cpu, gemm, lhs, weights, target),
            false => gemm::run(cpu, gemm, lhs, weights, target),
        };
        match inputs[1] {
            Input::Stored(rhs) if plan.rhs_is_weights => {
                pack::kept(cpu, gemm, format, rhs).map(|kept| run(kept.weights()))
            }
            rhs => pack::with_packed(cpu, gemm, format, rhs.bytes()?, run),
        }
    })
}

/// Packs the right operand now, if [`contract`] would keep it packed.
pub fn pack_weights(cpu: &Cpu, plan: &ByteContraction, weights: &Arc<Storage>) -> Result<()> {
    let mut gemms = plan.gemms.iter().filter(|_| plan.rhs_is_weights);
    gemms.try_for_each(|gemm| pack::kept(cpu, gemm, format_for(cpu, gemm), weights).map(drop))
}
