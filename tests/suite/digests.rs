//! The bits of every golden case are pinned in `tests/golden/digests.txt`, and those of its gradients in
//! `rule_digests.txt`.
//!
//! To pin new cases, run `SAMEBITS_PIN_NEW_DIGESTS=1 cargo test --test suite digests`. That appends
//! a line for each case that has none and matches its golden outputs. It never changes a line:
//! users pin digests too, so a changed one is a breaking change.

use std::collections::BTreeMap;
use std::io::Write;
use std::{env, fs};

use crate::compare::{Verdict, check_each, on_cpu, same_bits_in_bulk, tensor};
use crate::table::Value;
use crate::{golden, parity};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
const PIN_NEW: &str = "SAMEBITS_PIN_NEW_DIGESTS";

/// The lines of a file that no case has claimed yet.
pub struct Pinned {
    path: String,
    /// A line is a case's name and then a digest for each output, separated by spaces.
    unused: BTreeMap<String, String>,
}

impl Pinned {
    pub fn read(file: &str) -> Self {
        let path = format!("{FOLDER}/{file}");
        let mut unused = BTreeMap::new();
        for line in fs::read_to_string(&path).unwrap().lines() {
            let (name, digests) = line.split_once(' ').expect("a name and digests");
            assert!(unused.insert(name.into(), digests.into()).is_none(), "{name} is pinned twice");
        }
        Self { path, unused }
    }

    /// `is_right` is asked only before new digests are pinned.
    pub fn check(
        &mut self,
        name: &str,
        outputs: &[Value],
        is_right: impl FnOnce() -> Verdict,
    ) -> Verdict {
        let found =
            Vec::from_iter(outputs.iter().map(|output| output.digest().to_string())).join(" ");
        match self.unused.remove(name) {
            Some(expected) if found == expected => Ok(()),
            Some(expected) => Err(format!("the digest is {found}, but {expected} is pinned")),
            None if env::var_os(PIN_NEW).is_some_and(|value| value == "1") => {
                is_right()?;
                let mut file = fs::File::options().append(true).open(&self.path).unwrap();
                writeln!(file, "{name} {found}").map_err(|error| error.to_string())
            }
            None => Err(format!("no digest is pinned; run this test with {PIN_NEW}=1")),
        }
    }

    pub fn finish(self) {
        assert!(self.unused.is_empty(), "pinned, but no longer a case: {:?}", self.unused.keys());
    }
}

#[test]
fn every_golden_case_has_its_pinned_digests() {
    let mut pinned = Pinned::read("digests.txt");
    check_each(golden::all(), |golden| {
        let case = &golden.case;
        let outputs = on_cpu(case);
        pinned.check(&case.name, &outputs, || golden.check().and_then(|()| parity::check(case)))?;
        same_bits_in_bulk(case, &outputs)
    });
    pinned.finish();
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
