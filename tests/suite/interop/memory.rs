//! Loading and saving hold the values once.

use std::io::Write;
use std::process::Command;
use std::{env, fs};

use samebits::{NpyOptions, SafetensorsReader, StoredType, Tensor};
use tempfile::NamedTempFile;

use super::{npy_with, safetensors_with};

const IN_CHILD: &str = "SAMEBITS_MEASURED_CHILD";
const TEST: &str = "interop::memory::a_64_mb_tensor_in_128_mb_files_needs_under_96_mb";

fn followed_by_zeros(header: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(header).unwrap();
    file.as_file().set_len(header.len() as u64 + 128_000_000).unwrap();
    file
}

fn load_and_save() {
    let header = r#"{"w":{"dtype":"F64","shape":[16000000],"data_offsets":[0,128000000]}}"#;
    let file = followed_by_zeros(&safetensors_with(header, 0));
    assert_eq!(SafetensorsReader::open(&file).unwrap().read::<f32>("w").unwrap().len(), 16_000_000);

    let header = "{'descr': '>f8', 'fortran_order': True, 'shape': (100, 160000)}";
    let file = followed_by_zeros(&npy_with(header, 0));
    let options = NpyOptions::new().stored_type(StoredType::F32).fortran_order(true);
    Tensor::load_npy(&file).unwrap().save_npy(&file, &options).unwrap();
    assert_eq!(fs::metadata(&file).unwrap().len(), 64_000_128);
}

/// The test runs itself again, so that no other test counts.
#[test]
fn a_64_mb_tensor_in_128_mb_files_needs_under_96_mb() {
    if env::var_os(IN_CHILD).is_some() {
        load_and_save();
        return print!("{}", fs::read_to_string("/proc/self/status").unwrap());
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let child = command.args(["--exact", TEST, "--nocapture"]).env(IN_CHILD, "1").output().unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
    let report = String::from_utf8(child.stdout).unwrap();
    let kib = report.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
    let megabytes = kib.expect("the child reports its peak").parse::<f64>().unwrap() * 1024.0 / 1e6;
    println!("the whole process peaked at {megabytes:.0} MB");
    assert!(megabytes < 96.0);
}
