//! Lists the golden files, so that they can be built in.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../golden/data");
    let mut list = String::from("&[");
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../golden/data"))? {
        list += &format!("include_bytes!({:?}),", file?.path());
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("files.rs"), list + "]")
}
