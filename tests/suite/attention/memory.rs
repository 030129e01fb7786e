//! Attention's memory is linear in the sequence.

use std::process::Command;
use std::{env, fs};

use samebits::{AttentionOptions, Backend, BackwardOps, Tensor};

use crate::backends::threaded;
use crate::table::Random;

const IN_CHILD: &str = "SAMEBITS_MEASURED_CHILD";
const TEST: &str = "attention::memory::training_on_16_384_tokens_peaks_under_200_mb";
/// Where Linux reports a process's largest resident size, in KiB.
const PEAK: &str = "VmHWM:";

fn total(tensor: &Tensor) -> f64 {
    tensor.data().iter().map(|&x| f64::from(x)).sum()
}

fn forward_and_backward() {
    let (backend, options) = (threaded(2, Default::default()), AttentionOptions::new());
    let random = &mut Random::new(0);
    let [query, key, value, upstream] =
        [(); 4].map(|()| random.uniform(&[1, 1, 16_384, 64], 0.0..1.0));
    let output = backend.attention(&query, &key, &value, &options).unwrap();
    let gradients = backend.attention_backward(&upstream, &query, &key, &value, &options).unwrap();
    // All the work was done: each output is a mean of many values, and each row of weights sums to 1.
    assert!(output.data().iter().all(|y| (0.45..0.55).contains(y)));
    assert!((total(&gradients.value) / total(&upstream) - 1.0).abs() < 1e-6);
}

/// The scores alone would take 1,074 MB. The test runs itself again, so that no other test counts.
#[test]
fn training_on_16_384_tokens_peaks_under_200_mb() {
    if env::var_os(IN_CHILD).is_some() {
        forward_and_backward();
        return print!("{}", fs::read_to_string("/proc/self/status").unwrap());
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let child = command.args(["--exact", TEST, "--nocapture"]).env(IN_CHILD, "1").output().unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
    let report = String::from_utf8(child.stdout).unwrap();
    let kib = report.split_whitespace().skip_while(|&word| word != PEAK).nth(1);
    let megabytes = kib.expect("the child reports its peak").parse::<f64>().unwrap() * 1024.0 / 1e6;
    println!("the whole process peaked at {megabytes:.0} MB");
    assert!(megabytes < 200.0);
}
