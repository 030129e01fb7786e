//! Every test of the importer and the command, in one binary.

mod build;
mod cases;
mod command;
mod operators;
mod quantized;
mod refusals;
mod sessions;
mod training;
mod weight_files;
