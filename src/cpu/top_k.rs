//! Top-k: the places of each row's least keys, by a quickselect over a short list of candidates.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Cpu;
use super::memory::{expect_scratch, with_scratch};
use crate::error::Result;
use crate::plan::TopK;

/// Keys that are passed over together.
const GROUP: usize = 32;

/// Keys that can still be among the least are collected, and thinned out whenever they fill twice
/// the room that is needed. So the time is linear in the row.
pub fn run(cpu: &Cpu, &TopK { len, count, .. }: &TopK, keys: &[u8], out: &mut [u32]) -> Result<()> {
    let room = (2 * count).max(64).min(len + 1);
    expect_scratch(2 * room * (out.len() / count).min(cpu.threads()))?;
    cpu.fill(out, count, 4 * len / count, |start, out| {
        with_scratch(2 * room, |scratch| {
            let pairs: &mut [u64] = cast_slice_mut(scratch);
            let rows = cast_slice::<_, u32>(keys).chunks_exact(len).skip(start / count);
            for (keys, out) in rows.zip(out.chunks_exact_mut(count)) {
                let mut held = 0;
                let mut limit = u64::MAX;
                for (group, keys) in keys.chunks(GROUP).enumerate() {
                    // Soon most groups have no candidate, which this finds with vectors.
                    if !keys.iter().fold(false, |any, &key| any | (key <= (limit >> 32) as u32)) {
                        continue;
                    }
                    for (place, &key) in (group * GROUP..).zip(keys) {
                        let pair = u64::from(key) << 32 | place as u64;
                        if pair < limit {
                            pairs[held] = pair;
                            held += 1;
                            if held == room {
                                held = count;
                                limit = *pairs.select_nth_unstable(count - 1).1;
                            }
                        }
                    }
                }
                pairs[..held].select_nth_unstable(count - 1);
                pairs[..count].sort_unstable();
                out.iter_mut().zip(&*pairs).for_each(|(place, &pair)| *place = pair as u32);
            }
        });
    });
    Ok(())
}
