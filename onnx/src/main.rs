//! The `samebits` command. Its code is in the library, so that the Python package has it too.

fn main() -> std::process::ExitCode {
    samebits_onnx::command(std::env::args_os()).into()
}
