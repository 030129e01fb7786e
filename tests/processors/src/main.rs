//! Checks every pinned digest, and names the instruction sets that it used.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use samebits::{AnyBackend, CpuBackend, InstructionSet, ThreadedCpuBackend};
use samebits_testing::table;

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
    for &set in sets.iter().filter(|_| !cfg!(target_arch = "wasm32")) {
        let threaded = ThreadedCpuBackend::new(NonZeroUsize::new(3).unwrap()).unwrap();
        backends.push(threaded.with_instruction_set(set).unwrap().into());
    }

    let pinned: BTreeMap<_, _> = PINNED.lines().filter_map(|line| line.split_once(' ')).collect();
    let (mut checked, mut wrong) = (0, 0);
    for table::Stored { case, .. } in FILES.iter().flat_map(|file| table::read_family(file)) {
        for backend in &backends {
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
    let sets: Vec<_> = sets.iter().map(ToString::to_string).collect();
    say(&format!("{checked} cases have their pinned digests with {}", sets.join(", ")));
}
