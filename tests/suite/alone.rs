//! Measuring a whole process, with no other test in it.

use std::process::Command;
use std::{env, fs};

use samebits_examples::allocations::CountingAllocator;

const IN_CHILD: &str = "SAMEBITS_MEASURED_CHILD";

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Runs the calling test again in a process of its own, and `body` only there.
pub fn in_own_process(body: impl FnOnce()) {
    if env::var_os(IN_CHILD).is_some() {
        return body();
    }
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    let child =
        command.args(["--exact", &test, "--nocapture"]).env(IN_CHILD, "1").output().unwrap();
    let [out, error] = [&child.stdout, &child.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(child.status.success() && out.contains(" 1 passed"), "{out}{error}");
    print!("{out}");
}

/// The largest resident size so far, as Linux reports it.
pub fn peak_megabytes() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
    let megabytes = kib.expect("the status has a peak").parse::<f64>().unwrap() * 1024.0 / 1e6;
    println!("the whole process peaked at {megabytes:.0} MB");
    megabytes
}
