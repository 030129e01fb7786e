//! The `samebits` command.

mod backends;
mod bench;
mod check;
mod console;
mod inputs;
mod model;
mod pictures;
mod quantize;
mod run;
mod verify;

use std::ffi::OsString;

use clap::Parser;

/// Runs ONNX models with the same bits on every CPU, thread count, batch size and GPU.
#[derive(Parser)]
#[command(name = "samebits", version)]
enum Command {
    /// Runs a model, and for each output prints `digest NAME HEX` and writes NAME.npy.
    Run(run::Arguments),
    /// Runs a model on every backend, thread count and instruction set, and fails if they disagree.
    Verify(verify::Arguments),
    /// Times a model.
    Bench(bench::Arguments),
    /// Writes a model with weights and data of 8 bits, in QDQ form, and prints each output's error.
    Quantize(quantize::Arguments),
    /// Runs folders of ONNX test data.
    Check(check::Arguments),
    /// Lists the instruction sets, and the GPU adapters with their modes.
    Devices,
}

/// Runs the `samebits` command, and returns its exit status. The first argument is the program's name. As
/// programs do, it ends the process after `--help` or a fault in its arguments.
pub fn command(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Command::parse_from(arguments) {
        Command::Run(arguments) => run::run(&arguments),
        Command::Verify(arguments) => verify::verify(&arguments),
        Command::Bench(arguments) => bench::bench(&arguments),
        Command::Quantize(arguments) => quantize::quantize(&arguments),
        Command::Check(arguments) => check::check(&arguments),
        Command::Devices => backends::list(),
    };
    outcome.inspect_err(|error| console::note(format_args!("error: {error:#}"))).map_or(1, |()| 0)
}
