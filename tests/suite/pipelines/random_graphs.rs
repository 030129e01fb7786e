//! Random graphs against eager calls.

use samebits::{BackwardOps, CpuBackend};

pub use super::random_network::inputs;
use super::{Recorded, random_network};
use crate::backends::{self, Named};
use crate::compare::check_each;
use crate::table::{Outcome, Random, Value};

pub fn network(seed: u64, len: usize) -> impl Fn(&dyn BackwardOps, &[Value]) -> Outcome + Sync {
    let mut random = Random::new(seed);
    random_network::network((0..len).map(|_| random.bits()).collect())
}

fn check(seeds: std::ops::Range<u64>, backends: &[&Named]) {
    check_each(seeds, |&seed| {
        let (inputs, network) = (inputs(seed), network(seed, 1 + seed as usize % 40));
        let (recorded, expected) =
            (Recorded::new(&inputs, &network).unwrap(), network(&CpuBackend, &inputs).unwrap());
        backends.iter().try_for_each(|Named { name, backend, .. }| {
            recorded
                .replays_as(backend.as_ref(), &expected)
                .map_err(|why| format!("on {name}: {why}\n{}", recorded.compile(&CpuBackend)))
        })
    });
}

#[test]
fn replay_gives_the_eager_bits() {
    check(0..400, &backends::bulk().collect::<Vec<_>>());
    check(400..4000, &[&backends::all()[0]]);
}

#[test]
fn replay_gives_the_eager_bits_on_a_software_gpu_too() {
    check(5..17, &backends::all().iter().collect::<Vec<_>>());
}
