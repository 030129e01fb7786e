//! Any bytes as a .npy file: an error, or a tensor of the header's shape that the file has room for.
#![no_main]

use samebits::{Complex, Element, NpyReader, f16};
use samebits_fuzz as _;

fn read<T: Element>(reader: &NpyReader, file_len: usize) {
    if let Ok(tensor) = reader.read::<T>() {
        assert_eq!(tensor.shape(), reader.shape());
        assert!(tensor.data().len() < file_len);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(reader) = NpyReader::from_bytes(bytes) else { return };
    let narrow = [read::<f32>, read::<i32>, read::<f16>, read::<u8>, read::<bool>];
    let wide = [read::<f64>, read::<i64>, read::<Complex<f32>>, read::<Complex<f64>>];
    for read in narrow.into_iter().chain(wide) {
        read(&reader, bytes.len());
    }
});
