//! Times text lines of many widths through one session: `widths MODEL CHANNELS HEIGHT WIDTH…`.
//!
//! It prints the seconds, compiling included. `scripts/widths.py` compares that with ONNX Runtime.

use std::error::Error;
use std::time::Instant;

use samebits::{CpuBackend, Tensor};
use samebits_onnx::Model;

fn main() -> Result<(), Box<dyn Error>> {
    const USAGE: &str = "usage: widths MODEL CHANNELS HEIGHT WIDTH…";
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or(USAGE)?;
    let numbers: Vec<usize> = arguments.map(|number| number.parse()).collect::<Result<_, _>>()?;
    let (&[channels, height], widths) = numbers.split_first_chunk().ok_or(USAGE)?;

    let start = Instant::now();
    let model = Model::load(path)?;
    let name = &model.inputs().first().ok_or("the model has no input")?.name;
    let session = model.compile(&CpuBackend)?;
    for &width in widths {
        session.run(&[(name, Tensor::filled([1, channels, height, width], 0.5)?.into())])?;
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
