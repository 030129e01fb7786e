//! Every test of the importer and the command, in one binary.

mod build;
mod cases;
mod command;
mod operators;
mod refusals;

#[allow(dead_code)]
#[path = "../../src/file/proto.rs"]
mod proto;
