//! Output that a closed pipe cannot turn into a panic, and a model's names cannot forge.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// To standard output. A reader that has left is no error.
pub fn say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// To standard error, after which there is nowhere to report a failure.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// `name` with each byte of every character that is not `kept` as `%XX`.
pub fn escaped(name: &str, kept: impl Fn(char) -> bool) -> String {
    let spell = |character: char| match kept(character) {
        true => character.to_string(),
        false => character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
    };
    name.chars().map(spell).collect()
}

/// `name` as one word of a line.
pub fn word(name: &str) -> String {
    escaped(name, |character| !character.is_control() && !character.is_whitespace())
}
