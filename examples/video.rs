//! Puts video frames through a resize, a normalisation and a ResNet that are compiled once.
//!
//! ```text
//! cargo run --release --example video
//! ffmpeg -i clip.mp4 -f rawvideo -pix_fmt rgb24 -s 640x360 - | cargo run --release --example video -- --stdin
//! ```

use std::io::{IsTerminal, stdin};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use samebits_examples::allocations::CountingAllocator;
use samebits_examples::backends;
use samebits_examples::console::{exit_with, print};
use samebits_examples::hub::{ENVIRONMENT_HELP, Hub};
use samebits_examples::network_flags::NetworkFlags;
use samebits_examples::preprocess::Preprocessing;
use samebits_examples::video::{self, FrameSize, Generated};

const GENERATED_FRAMES: usize = 100;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Classifies video frames with a compiled pipeline, and reports its speed and its allocations.
#[derive(Parser)]
#[command(after_help = ENVIRONMENT_HELP)]
struct Arguments {
    /// Read raw rgb24 frames from standard input, in place of generating them
    #[arg(long)]
    stdin: bool,
    /// The size of a frame
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "640x360")]
    size: FrameSize,
    /// Stop after this many frames [default: 100, or all of standard input]
    #[arg(long, value_name = "N")]
    frames: Option<NonZeroUsize>,
    /// cpu, threaded, threaded:N, gpu or auto
    #[arg(long, default_value = "cpu")]
    backend: String,
    #[command(flatten)]
    network: NetworkFlags,
    /// Also print the pipeline's steps, and the time of each
    #[arg(long)]
    profile: bool,
}

fn main() -> ExitCode {
    exit_with(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    ensure!(!(arguments.stdin && stdin().is_terminal()), "--stdin needs frames piped in");
    let backend = backends::open(&arguments.backend)?;
    let (network, _) = arguments.network.load(&Hub::from_environment())?;
    let pipeline = video::compile(&backend, &network, arguments.size, Preprocessing::TIMM_RESNET)?;

    let frames = |default| arguments.frames.map_or(default, NonZeroUsize::get);
    let playback = match arguments.stdin {
        true => video::play(&pipeline, stdin().lock(), frames(usize::MAX))?,
        false => video::play(&pipeline, Generated::new(arguments.size), frames(GENERATED_FRAMES))?,
    };
    if arguments.profile {
        print(format_args!("{pipeline}\n\n{}\n", pipeline.profile(&[playback.frame[..].into()])?))?;
    }
    print(format_args!("{} on {backend}, from {}", network.architecture(), pipeline.inputs()[0]))?;
    print(playback)
}
