//! Loading and saving hold the values once.

use std::fs;
use std::io::Write;

use samebits::{NpyOptions, SafetensorsReader, StoredType, Tensor};
use tempfile::NamedTempFile;

use super::{npy_with, safetensors_with};
use crate::alone::{in_own_process, peak_megabytes};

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

#[test]
fn a_64_mb_tensor_in_128_mb_files_needs_under_96_mb() {
    in_own_process(|| {
        load_and_save();
        assert!(peak_megabytes() < 96.0);
    });
}
