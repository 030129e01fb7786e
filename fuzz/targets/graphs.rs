//! Any graph: a compiled pipeline gives the bits of eager calls.
#![no_main]

use samebits::CpuBackend;
use samebits_fuzz::BACKENDS;
use samebits_testing::random_network::{inputs, network};
use samebits_testing::recorded::Recorded;

libfuzzer_sys::fuzz_target!(|seeds: Vec<u16>| {
    let (inputs, network) =
        (inputs(0), network(seeds.into_iter().take(48).map(u64::from).collect()));
    let (recorded, expected) =
        (Recorded::new(&inputs, &network).unwrap(), network(&CpuBackend, &inputs).unwrap());
    for backend in &*BACKENDS {
        assert_eq!(recorded.replays_as(backend, &expected), Ok(()), "on {backend}");
    }
});
