//! Looking for subnormals in the arithmetic of each plan.
//!
//! A formula's steps are worked out one by one. The partial sums of a kernel are not kept, so they are bounded:
//! each is a multiple of the last place of its smallest term, and so is normal or zero if that place is.

use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::cast_slice;

use super::Cpu;
use crate::error::Result;
use crate::plan::{ElementType, Execute, Formula, Input, Node, Op, Plan, PoolKind, ReduceOp, Rows};
use crate::tensor::{Storage, Width};

/// Whether arithmetic has met an `f32` whose magnitude is under 1.2e-38, and is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Subnormals {
    /// It has not.
    #[default]
    None,
    /// None was seen, but a sum had terms so small that a partial sum may have been one.
    Possible,
    /// An operand or a result was one.
    Met,
}

#[derive(Debug, Default)]
pub struct Watch(Mutex<Subnormals>);

impl Watch {
    pub fn take(&self) -> Subnormals {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The exponent of the last place of the least normal number.
const LEAST_PLACE: i32 = -149;
const LEAST_NORMAL_EXPONENT: i32 = -126;

/// The least magnitude that is not zero, as its bits.
fn least(bytes: &[u8]) -> u32 {
    let magnitudes = cast_slice::<_, u32>(bytes).iter().map(|bits| bits & !(1 << 31));
    magnitudes.filter(|&bits| bits != 0).min().unwrap_or(f32::MAX.to_bits())
}

/// The exponent of a magnitude's last place.
fn last_place(bits: u32) -> i32 {
    LEAST_PLACE + (bits >> 23).saturating_sub(1) as i32
}

fn verdict(magnitudes: &[u32], place_of_sums: Option<i32>) -> Subnormals {
    if magnitudes.iter().any(|&bits| bits < f32::MIN_POSITIVE.to_bits()) {
        Subnormals::Met
    } else if place_of_sums.is_some_and(|place| place < LEAST_NORMAL_EXPONENT) {
        Subnormals::Possible
    } else {
        Subnormals::None
    }
}

/// Which of a step's arguments go through the floating-point unit. Its result does if any of them does,
/// unless that is a code.
fn float_arguments(op: Op) -> &'static [usize] {
    use Op::*;
    match op {
        Add | Sub | Mul | MulFlush | Div | Pow | Remainder | LeakyRelu | Elu | GatedSlope
        | HardSigmoidGradient | HardSwishGradient | Quantize => &[0, 1],
        Fma | LeakyReluGradient => &[0, 1, 2],
        Sqrt | Rsqrt | Sin | Cos | Exp | Log | Expm1 | Log1p | Erf | Tanh | Sigmoid | Silu
        | Gelu | GeluErf | GeluErfSlope | GeluTanh | SigmoidSlope | Mish | Softplus
        | HardSigmoid | HardSwish => &[0],
        _ => &[],
    }
}

fn in_formula(formula: &Formula, row_len: Option<usize>, inputs: &[Input]) -> Result<Subnormals> {
    let nodes = &formula.body.nodes;
    let mut known = vec![None; nodes.len()];
    let mut least_of = |node: usize| -> Result<u32> {
        if known[node].is_none() {
            let part = formula.up_to(node);
            let plan = match row_len {
                Some(row_len) => Plan::Rows(Rows { formula: part, row_len }),
                None => Plan::Map(part, Width::Bits32),
            };
            known[node] = Some(least(Cpu::sequential().run(&plan, inputs)?.host()?.bytes()));
        }
        Ok(known[node].unwrap_or_default())
    };
    let mut worst = Subnormals::None;
    for (index, &node) in nodes.iter().enumerate() {
        let found = match node {
            Node::Apply(op, arguments) if !float_arguments(op).is_empty() => {
                let result = (op != Op::Quantize).then_some(index);
                let watched =
                    float_arguments(op).iter().map(|&place| arguments[place]).chain(result);
                verdict(&watched.map(&mut least_of).collect::<Result<Vec<_>>>()?, None)
            }
            Node::Reduce(ReduceOp::Sum | ReduceOp::Product, terms) => {
                verdict(&[least_of(terms)?, least_of(index)?], Some(last_place(least_of(terms)?)))
            }
            _ => Subnormals::None,
        };
        worst = worst.max(found);
    }
    Ok(worst)
}

fn in_plan(plan: &Plan, inputs: &[Input], result: &[u8]) -> Result<Subnormals> {
    let of_floats = || {
        let reads = plan
            .reads()
            .into_iter()
            .filter(|read| read.element == ElementType::Float(Width::Bits32));
        reads.map(|read| Ok(least(inputs[read.input].bytes()?))).collect::<Result<Vec<_>>>()
    };
    Ok(match plan {
        _ if plan.formula().is_some_and(|formula| formula.body.lane.is_wide()) => Subnormals::None,
        Plan::Map(formula, _) => in_formula(formula, None, inputs)?,
        Plan::Rows(rows) => in_formula(&rows.formula, Some(rows.row_len), inputs)?,
        Plan::Reduce(reduce) => {
            let mut formula = reduce.formula.clone();
            formula.body.push(Node::Reduce(reduce.reduction, formula.body.nodes.len() - 1));
            let is_arithmetic = matches!(reduce.reduction, ReduceOp::Sum | ReduceOp::Product);
            let of_result =
                if is_arithmetic { verdict(&[least(result)], None) } else { Subnormals::None };
            in_formula(&formula, Some(1), inputs)?.max(of_result)
        }
        Plan::Pool(pool) if !matches!(pool.kind, PoolKind::Average | PoolKind::Route) => {
            Subnormals::None
        }
        _ => {
            let mut magnitudes = of_floats()?;
            // The first two that it reads are the factors of its products, if it has any.
            let place =
                magnitudes.iter().take(2).map(|&bits| last_place(bits)).reduce(|a, b| a + b);
            if place.is_some()
                && plan.output_type().may_be_read_as(ElementType::Float(Width::Bits32))
            {
                magnitudes.push(least(result));
            }
            if let Plan::Contraction(plan) = plan {
                let of_epilogue = inputs[2..].iter().filter(|_| !plan.dot.width().is_wide());
                magnitudes.extend(
                    of_epilogue
                        .map(|input| Ok(least(input.bytes()?)))
                        .collect::<Result<Vec<_>>>()?,
                );
            }
            verdict(&magnitudes, place)
        }
    })
}

impl Execute for Watch {
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>> {
        let result = Cpu::sequential().run(plan, inputs)?;
        let found = in_plan(plan, inputs, result.host()?.bytes())?;
        let worst = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *worst = found.max(*worst);
        Ok(result)
    }

    fn fuses_attention(&self) -> bool {
        false
    }
}
