//! Running sums and sorting.

use samebits::internals::{Keep, Op, Scan, TopK, Width};

use super::scalar::apply;
use super::{Memory, coordinates};

pub fn scan(plan: &Scan, inputs: &[Memory]) -> Vec<u64> {
    let add = |a, b| apply(if plan.integer { Op::IntAdd } else { Op::Add }, plan.lane, [a, b, 0]);
    let (mut sums, mut out) = (vec![0; plan.inner], Vec::new());
    let shape = [plan.outer, plan.len, plan.inner];
    for index in 0..shape.iter().product() {
        let ([outer, at, column], value) =
            (coordinates(index, shape), inputs[0].bits(plan.lane, index));
        sums[column] = if at % 1024 == 0 { value } else { add(sums[column], value) };
        match plan.keeps {
            Keep::Totals if at % 1024 == 1023 || at + 1 == plan.len => out.push(sums[column]),
            Keep::Totals => {}
            Keep::Sums if at < 1024 => out.push(sums[column]),
            Keep::Sums => {
                let before = (outer * plan.chunks() + at / 1024 - 1) * plan.inner + column;
                out.push(add(inputs[1].bits(plan.lane, before), sums[column]));
            }
        }
    }
    out
}

pub fn least(plan: &TopK, keys: Memory) -> Vec<u32> {
    let row = |row: usize| {
        let mut places: Vec<u32> = (0..plan.len as u32).collect();
        places.sort_by_key(|&place| keys.bits(Width::Bits32, row * plan.len + place as usize));
        places.into_iter().take(plan.count)
    };
    (0..plan.rows).flat_map(row).collect()
}
