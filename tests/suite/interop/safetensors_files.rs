//! Safetensors files, against the Python package's.

use samebits::StoredType::{self, *};
use samebits::{Element, SafetensorsReader, SafetensorsWriter, Tensor, bf16, f16};

use super::{
    FLOATS, INTEGERS, assert_fails_with, assert_loaded, failed_tensor, fixture, safetensors_with,
    source,
};

const SCALAR: &str = "a \"scalar\" é";

fn open(name: &str) -> SafetensorsReader<'static> {
    SafetensorsReader::from_bytes(fixture(name)).unwrap()
}

#[test]
fn every_type_loads_as_in_python() {
    fn check<T: Element>(stored_type: StoredType) {
        let (file, name) = (open("every type"), stored_type.to_string());
        assert_eq!(file.stored_type(&name), Ok(stored_type));
        assert_eq!(file.shape(&name).unwrap(), [2, 3, 4]);
        assert_loaded(&file.read::<T>(&name).unwrap(), stored_type);
    }
    FLOATS.into_iter().chain([BF16]).for_each(check::<f32>);
    INTEGERS.into_iter().for_each(check::<i32>);
    check::<bool>(Bool);

    let file = open("every type");
    assert_eq!(file.read(SCALAR), Ok(Tensor::scalar(1.5)));
    assert_eq!(file.read("empty"), Tensor::zeros([3, 0]));
    assert_eq!(*file.metadata(), [("note".into(), "two\nlines".into())].into());
    assert!(file.names().is_sorted() && file.names().count() == 15);
}

#[test]
fn every_type_saves_as_in_python() {
    let mut file = SafetensorsWriter::new();
    for float in FLOATS.into_iter().chain([BF16]) {
        file.add_as(&float.to_string(), &source::<f32>(float), float).unwrap();
    }
    for integer in INTEGERS {
        file.add_as(&integer.to_string(), &source::<i32>(integer), integer).unwrap();
    }
    file.add("bool", &source::<bool>(Bool)).unwrap();
    file.add(SCALAR, &Tensor::scalar(1.5)).unwrap();
    file.add("empty", &Tensor::zeros([3, 0]).unwrap()).unwrap();
    file.set_metadata("note", "two\nlines");
    assert_eq!(file.to_bytes().unwrap(), fixture("every type"));
}

#[test]
fn sixteen_bit_tensors_load_and_save_as_in_python() {
    fn check<T: Element>(stored_type: StoredType) {
        let name = stored_type.to_string();
        let python = safetensors::SafeTensors::deserialize(fixture("every type")).unwrap();
        for stored_as in [&name, "float32", "float64"] {
            let halves = open("every type").read::<T>(stored_as).unwrap();
            let mut file = SafetensorsWriter::new();
            file.add("plain", &halves).unwrap();
            file.add_as("widened", &halves, F32).unwrap();
            let bytes = file.to_bytes().unwrap();
            let saved = safetensors::SafeTensors::deserialize(&bytes).unwrap();
            assert_eq!(saved.tensor("plain").unwrap(), python.tensor(&name).unwrap());
            assert_eq!(saved.tensor("widened").unwrap().data(), fixture(&format!("loaded {name}")));
        }
    }
    check::<f16>(F16);
    check::<bf16>(BF16);
}

#[test]
fn the_order_of_adding_does_not_change_the_bytes() {
    let write = |names: [&str; 6]| {
        let mut file = SafetensorsWriter::new();
        for name in names {
            file.add(name, &Tensor::scalar(name.as_bytes()[0].into())).unwrap();
            file.set_metadata(name, "");
        }
        file.to_bytes().unwrap()
    };
    let bytes = write(["a", "b", "c", "d", "e", "f"]);
    assert_eq!(write(["d", "f", "a", "e", "c", "b"]), bytes);
    let metadata = br#"{"__metadata__":{"a":"","b":"","c":"","d":"","e":"","f":""},"#;
    assert!(bytes[8..].starts_with(metadata));
}

#[test]
fn a_file_may_have_no_tensors() {
    let bytes = SafetensorsWriter::new().to_bytes().unwrap();
    assert!(safetensors::SafeTensors::deserialize(&bytes).unwrap().is_empty());
    assert_eq!(SafetensorsReader::from_bytes(&bytes).unwrap().names().count(), 0);
}

#[test]
fn a_tensor_that_cannot_be_read_is_named_and_spoils_no_other() {
    let file = open("awkward");
    assert_fails_with(file.read::<f32>("fp8"), "`fp8` is F8_E4M3, which cannot be read as float32");
    assert_fails_with(file.read::<i32>("long"), "`long` holds 1099511627776, which does not fit");
    assert_fails_with(file.read::<f32>("long"), "`long` is int64, not float32");
    assert_fails_with(file.read::<f32>("absent"), "no tensor `absent`");
    assert_eq!(file.read("plain"), Tensor::ones([2]));
}

#[test]
fn what_cannot_be_stored_is_not_saved() {
    let (mut file, largest) = (SafetensorsWriter::new(), Tensor::scalar(f32::MAX));
    let (failed, error) = failed_tensor();
    assert_eq!(file.add("w", &failed), Err(error));
    assert_fails_with(file.add_as("w", &largest, I64), "expected a float type");
    assert_fails_with(file.add("__metadata__", &largest), "found `__metadata__`");
    file.add_as("w", &largest, BF16).unwrap();
    assert_fails_with(file.add("w", &largest), "found `w`");
    assert_fails_with(file.to_bytes(), "`w` holds 3.4028235e38, which does not fit bfloat16");
}

#[test]
fn a_file_of_any_other_length_is_refused() {
    let whole = fixture("awkward");
    for len in 9..whole.len() {
        assert_fails_with(SafetensorsReader::from_bytes(&whole[..len]), "truncated");
    }
    assert_fails_with(SafetensorsReader::from_bytes(&[whole, b"\n"].concat()), "appended");
}

#[test]
fn a_lying_header_is_refused() {
    let entry = |name: &str, shape: &str, start: u64, end: u64| {
        format!(r#""{name}":{{"dtype":"F32","shape":{shape},"data_offsets":[{start},{end}]}}"#)
    };
    let file =
        |entries: &[String], zeros| safetensors_with(&format!("{{{}}}", entries.join(",")), zeros);
    // Together these end just short of 2^64, where adding the header's length would overflow.
    let size = (1 << 61) - 4;
    let huge = |i: u64| entry(&i.to_string(), &format!("[{}]", size / 4), i * size, (i + 1) * size);
    for (bytes, cause) in [
        (file(&[entry("w", "[1000000000000]", 0, 4_000_000_000_000)], 4), "truncated"),
        (file(&(0..8).map(huge).collect::<Vec<_>>(), 0), "truncated"),
        (file(&[entry("w", "[1000000000000]", 0, 4)], 4), "invalid shape"),
        (file(&[entry("w", "[4294967296,4294967296]", 0, 0)], 0), "overflow"),
        (file(&[entry("w", "[0,4294967296,4294967296]", 0, 0)], 0), "too large"),
        (file(&[entry("v", "[2]", 0, 8), entry("w", "[1]", 4, 8)], 8), "offset for tensor `w`"),
        (file(&[entry("w", "[1]", 4, 8)], 8), "offset for tensor `w`"),
        (safetensors_with("{\"w\":", 0), "header is damaged"),
        ([&[0xff; 8][..], b"{\"w\""].concat(), "header needs 18446744073709551623 bytes"),
        (fixture("float32 < C").to_vec(), "a .npy file, not a safetensors file"),
        (fixture("pickle").to_vec(), "pickle"),
    ] {
        let read = SafetensorsReader::from_bytes(&bytes).and_then(|file| file.read::<f32>("w"));
        assert_fails_with(read, cause);
    }
}

#[test]
fn a_header_length_that_looks_like_another_format_is_no_obstacle() {
    for len in [usize::from(b'<'), 0x0280, 0x8b1f] {
        let bytes = safetensors_with(&("{}".to_owned() + &" ".repeat(len - 2)), 0);
        assert_eq!(SafetensorsReader::from_bytes(&bytes).unwrap().names().count(), 0);
    }
}
