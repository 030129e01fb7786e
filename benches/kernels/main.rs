//! `cargo bench [-- FILTER]`: the layers of `benches/layers/` against this machine's ceilings,
//! matmul against `matrixmultiply`, a convolution's gradients against its forward pass, and two
//! threads against one. Prints Markdown.
//!
//! `benches/compare.py` drives the `serve` mode of this program to compare with other libraries.

mod ceilings;
mod engine;
mod layers;
mod pipelines;
mod reports;
mod serve;
mod stream;
mod timing;
mod training;
mod workload;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use engine::{Engine, EngineArguments};

/// Times the kernels on the layer shapes of real networks.
#[derive(Parser)]
struct Arguments {
    /// Time only the layers whose name contains this
    #[arg(default_value = "")]
    filter: String,
    /// The batch size of layers that have one
    #[arg(long, global = true, default_value = "1")]
    batch: std::num::NonZeroUsize,
    #[command(flatten)]
    engine: EngineArguments,
    #[command(subcommand)]
    mode: Option<Mode>,
    /// Cargo passes this to every benchmark.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Mode {
    /// Answer requests on standard input, one JSON line each
    Serve,
    /// Time compiled pipelines, and their compiling
    Pipelines,
    /// Time a stream of 1080p frames against its transfers and its work
    Stream,
}

fn main() -> Result<()> {
    let Arguments { filter, batch, engine, mode, .. } = Arguments::parse();
    let engine = Engine::new(&engine)?;
    let mut layers = layers::all(batch.get(), engine.is_gpu())?;
    match mode {
        Some(Mode::Serve) => return serve::serve(&engine, &layers, batch.get()),
        Some(Mode::Pipelines) => return pipelines::report(&engine, batch.get()),
        Some(Mode::Stream) => return stream::report(&engine),
        None => layers.retain(|layer| layer.name().contains(&filter)),
    }
    ensure!(!layers.is_empty(), "no layer's name contains {filter:?}");
    if engine.is_gpu() {
        return reports::latency(&engine, &layers);
    }
    reports::throughput(&engine, &layers)?;
    reports::against_matrixmultiply(&engine, &layers)?;
    reports::wide_against_matrixmultiply(&engine, &layers)?;
    reports::gradients_against_forward(&engine, &layers)?;
    reports::two_threads_against_one(&engine, &layers)
}
