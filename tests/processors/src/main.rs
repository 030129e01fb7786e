//! Checks every pinned digest, and names the instruction sets that it used.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use samebits::{AnyBackend, CpuBackend, InstructionSet, ThreadedCpuBackend};
use samebits_testing::{quantized_network, table};

const FILES: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
const PINNED: &str = include_str!("../../golden/digests.txt");

/// Under Node, `wasm.mjs` prints it.
fn say(line: &str) {
    #[cfg(target_arch = "wasm32")]
    {
        #[link(wasm_import_module = "host")]
        unsafe extern "C" {
            safe fn print(start: *const u8, len: usize);
        }
        print(line.as_ptr(), line.len());
    }
    #[cfg(not(target_arch = "wasm32"))]
    println!("{line}");
}

fn main() {
    std::panic::set_hook(Box::new(|panic| say(&panic.to_string())));
    let sets = InstructionSet::available();
    let mut backends = vec![AnyBackend::from(CpuBackend)];
    let (mut limited, mut units) = (Vec::new(), BTreeSet::new());
    for &set in sets.iter().filter(|_| !cfg!(target_arch = "wasm32")) {
        let threaded = ThreadedCpuBackend::new(NonZeroUsize::new(3).unwrap()).unwrap();
        let threaded = threaded.with_instruction_set(set).unwrap();
        let lesser = threaded.integer_units().into_iter().rev().skip(1);
        limited
            .extend(lesser.map(|unit| AnyBackend::from(threaded.clone().with_integer_limit(unit))));
        units.extend(threaded.integer_units());
        backends.push(threaded.into());
    }

    let pinned: BTreeMap<_, _> = PINNED.lines().filter_map(|line| line.split_once(' ')).collect();
    let (mut checked, mut wrong) = (0, 0);
    for table::Stored { case, .. } in FILES.iter().flat_map(|file| table::read_family(file)) {
        let has_codes = case.op.starts_with("integer") || case.op.starts_with("quantized");
        for backend in backends.iter().chain(limited.iter().filter(|_| has_codes)) {
            let found = table::run(backend, &case).map(|outputs| {
                outputs
                    .iter()
                    .map(|output| output.digest().to_string())
                    .collect::<Vec<_>>()
                    .join(" ")
            });
            if found.as_deref() != Ok(pinned[&*case.name]) {
                say(&format!("{} on {backend}: {found:?}", case.name));
                wrong += 1;
            }
        }
        checked += 1;
    }
    assert_eq!((checked, wrong), (pinned.len(), 0), "cases, and wrong results");
    for (seed, width, side) in [(1, 7, 6), (2, 70, 12)] {
        let (recorded, expected) = quantized_network::recorded(seed, width, side);
        backends
            .iter()
            .chain(&limited)
            .for_each(|backend| recorded.replays_as(backend, &expected).unwrap());
    }
    let units: Vec<_> = units.iter().map(ToString::to_string).collect();
    say(&format!("a network in bytes has its eager bits; integer units: {}", units.join(", ")));
    let sets: Vec<_> = sets.iter().map(ToString::to_string).collect();
    say(&format!("{checked} cases have their pinned digests with {}", sets.join(", ")));
}
