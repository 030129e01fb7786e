//! Every operation against outputs that PyTorch computed in f64.
//!
//! `tests/golden/generate.py` writes the files and describes their format.

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fmt, fs};

use crate::backends;
use crate::compare::{Tolerance, Verdict, check_each, close};
use crate::table::{Case, Stored, Value, read_family};

pub struct Golden {
    pub case: Case,
    expected: Vec<Value>,
    tolerance: Tolerance,
}

impl Golden {
    pub fn check(&self) -> Verdict {
        backends::check_bulk(&self.case, |found| close(found, &self.expected, self.tolerance))
    }
}

impl fmt::Debug for Golden {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.case.fmt(formatter)
    }
}

fn read(path: &Path) -> Vec<Golden> {
    let golden = |Stored { case, expected, tolerance: [relative, of_largest] }| Golden {
        case,
        expected,
        tolerance: Tolerance { relative, of_largest },
    };
    read_family(&fs::read(path).unwrap()).into_iter().map(golden).collect()
}

pub fn all() -> &'static [Golden] {
    static ALL: LazyLock<Vec<Golden>> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/data");
        let mut paths: Vec<_> =
            fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "safetensors"));
        paths.sort();
        paths.iter().flat_map(|path| read(path)).collect()
    });
    &ALL
}

pub fn cases() -> impl Iterator<Item = Case> {
    all().iter().map(|golden| golden.case.clone())
}

pub fn case(name: &str) -> Case {
    let golden = all().iter().find(|golden| golden.case.name == name);
    golden.unwrap_or_else(|| panic!("no golden case is named {name}")).case.clone()
}

#[test]
fn every_operation_matches_its_golden_outputs() {
    // Such as those of `tests/golden/photographs.py`, which are too large to keep.
    let more = env::var_os("SAMEBITS_MORE_CASES").map_or(Vec::new(), |path| read(path.as_ref()));
    check_each(all().iter().chain(&more), |golden| golden.check());
}
