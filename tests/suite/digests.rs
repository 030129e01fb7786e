//! The bits of every golden case are pinned in `tests/golden/digests.txt`.
//!
//! To pin new cases, run `SAMEBITS_PIN_NEW_DIGESTS=1 cargo test --test suite digests`. That appends
//! a line for each case that has none and matches its golden outputs. It never changes a line:
//! users pin digests too, so a changed one is a breaking change.

use std::collections::BTreeMap;
use std::io::Write;
use std::{env, fs};

use crate::compare::{Verdict, check_each, on_cpu, tensor};
use crate::golden::{self, Golden};
use crate::table::Value;
use crate::{backends, parity};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/digests.txt");
const PIN_NEW: &str = "SAMEBITS_PIN_NEW_DIGESTS";

/// A line is a case's name and then a digest for each output, separated by spaces.
fn pinned() -> BTreeMap<String, String> {
    let mut pinned = BTreeMap::new();
    for line in fs::read_to_string(FILE).unwrap().lines() {
        let (name, digests) = line.split_once(' ').expect("a name and digests");
        assert!(pinned.insert(name.into(), digests.into()).is_none(), "{name} is pinned twice");
    }
    pinned
}

fn digests(outputs: &[Value]) -> String {
    outputs.iter().map(|output| output.digest().to_string()).collect::<Vec<_>>().join(" ")
}

fn pin(golden: &Golden) -> Verdict {
    if env::var_os(PIN_NEW).is_none_or(|value| value != "1") {
        return Err(format!("no digest is pinned; run this test with {PIN_NEW}=1"));
    }
    golden.check()?;
    parity::check(&golden.case)?;
    let mut file = fs::File::options().append(true).open(FILE).unwrap();
    writeln!(file, "{} {}", golden.case.name, digests(&on_cpu(&golden.case))).unwrap();
    Ok(())
}

#[test]
fn every_golden_case_has_its_pinned_digests() {
    let mut unused = pinned();
    check_each(golden::all(), |golden| {
        let Some(expected) = unused.remove(&golden.case.name) else { return pin(golden) };
        backends::check_bulk(&golden.case, |outputs| match digests(&outputs.unwrap()) {
            found if found == expected => Ok(()),
            found => Err(format!("the digest is {found}, but {expected} is pinned")),
        })
    });
    assert!(unused.is_empty(), "pinned, but no longer a case: {:?}", unused.keys());
}

/// The expected values are from NumPy and hashlib, by the recipe in `Tensor::digest`'s docs.
#[test]
fn a_digest_is_what_the_documented_recipe_gives() {
    let odd_nan = f32::from_bits(0xffa0_0001);
    let special = tensor(&[2, 3], &[1.5, -0.0, 0.0, odd_nan, f32::NEG_INFINITY, 1e-40]);
    let ramp: Vec<f32> = (0..3000).map(|index| index as f32).collect();
    for (tensor, expected) in [
        (special, "09c9f2e0eb96b1fbd71696ddc5f417b77dc1ee08e34b96e079d52597bdbae182"),
        (tensor(&[], &[2.0]), "a3055e5fc012c0f43b2ea3bbcfaa4d9aafcaf2d4c61f1523b7a3ba8eb7a7abf4"),
        (tensor(&[0, 3], &[]), "15880efbdc90e46f0f24fc098f30c6807daf668350ae3b104c9f5d6fa779c6e2"),
        (
            tensor(&[3000], &ramp),
            "340f6c00ec3a7e1b6f25bbd76366a0b49ee28c09694b0b555d58c7d4382c626f",
        ),
    ] {
        assert_eq!(tensor.digest().to_string(), expected, "{:?}", tensor.shape());
    }
}
