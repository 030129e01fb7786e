//! How a test says that it did not run. Rust's harness would report it as passed.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::{env, io, thread};

/// Reports that this machine lacks something that the calling test needs.
///
/// # Panics
///
/// If `CI` is set, so that a broken set-up cannot pass for a working one.
#[track_caller]
pub fn cannot_run(reason: impl Display) {
    assert!(env::var_os("CI").is_none(), "CI is set, and this test cannot run: {reason}");
    report("SKIPPED", reason);
}

/// Reports that the calling test is left out by choice, because of its cost. That is no failure.
pub fn left_out(reason: impl Display) {
    report("LEFT OUT", reason);
}

/// Whether `SAMEBITS_EXHAUSTIVE` asks for the costly tests, and for full sweeps in place of samples.
pub fn exhaustive() -> bool {
    env::var_os("SAMEBITS_EXHAUSTIVE").is_some()
}

/// The folder of test data that an environment variable names. Without it the test [`cannot_run`].
#[track_caller]
pub fn data_folder(variable: &str) -> Option<PathBuf> {
    let folder = env::var_os(variable).map(PathBuf::from);
    if folder.is_none() {
        cannot_run(format_args!("{variable} is not set"));
    }
    folder
}

fn report(verdict: &str, reason: impl Display) {
    let line = format!("{verdict} {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    // The harness captures `eprintln!` and hides it when a test passes, but not a direct write.
    io::stderr().write_all(line.as_bytes()).unwrap();
}
