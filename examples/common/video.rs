//! RGB frames through one compiled pipeline: resize, normalise, classify.

use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use samebits::{Backend, Pipeline, Pixels, Recorder, Tensor};
use sha2::{Digest, Sha256};

use super::allocations::counted;
use super::preprocess::Preprocessing;
use super::resnet::ResNet;

const LONGEST_SIDE: usize = 16_384;

/// A frame's size, written `WIDTHxHEIGHT` as ffmpeg writes it.
#[derive(Clone, Copy)]
pub struct FrameSize {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
}

impl FrameSize {
    /// Three for each pixel.
    pub fn bytes(self) -> usize {
        3 * self.width * self.height
    }
}

impl FromStr for FrameSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let side = |side: &str| side.parse().ok().filter(|side| (1..=LONGEST_SIDE).contains(side));
        let size = text
            .split_once(['x', 'X'])
            .and_then(|(width, height)| Some(Self { width: side(width)?, height: side(height)? }));
        size.ok_or(format!("expected WIDTHxHEIGHT, each from 1 to {LONGEST_SIDE}"))
    }
}

/// From the bytes of a frame to its logits.
pub fn compile(
    backend: &dyn Backend,
    network: &ResNet,
    size: FrameSize,
    preprocessing: Preprocessing,
) -> Result<Pipeline> {
    let recorder = Recorder::tuned_for(backend);
    let frame = recorder.input("frame", [size.height, size.width, 3])?;
    let input = preprocessing.apply(&recorder, Pixels::from_tensor(&frame)?)?;
    recorder.output("logits", &network.forward(&recorder, &input)?)?;
    Ok(recorder.finish().compile(backend)?)
}

/// An endless stream of frames: bands of colour that drift.
pub struct Generated {
    size: FrameSize,
    position: usize,
}

impl Generated {
    /// From the first frame.
    pub fn new(size: FrameSize) -> Self {
        Self { size, position: 0 }
    }
}

impl Read for Generated {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let row_len = 3 * self.size.width;
        let line = self.position / row_len;
        let start = self.position % row_len;
        let frame = line / self.size.height;
        let y = line % self.size.height;
        let len = bytes.len().min(row_len - start);
        for (byte, at) in bytes[..len].iter_mut().zip(start..) {
            let x = at / 3;
            let channel = at % 3;
            *byte = (((x + 5 * frame) * (channel + 1)) ^ (y + 3 * frame * channel)) as u8;
        }
        self.position += len;
        Ok(len)
    }
}

/// What became of a stream. It displays as the program's report.
pub struct Playback {
    /// Of each frame, shortest first.
    latencies: Vec<Duration>,
    /// The most in any frame but the first, if there was another.
    pub allocations: Option<u64>,
    /// SHA-256 of the digests of the frames' logits, one after another.
    pub digest: String,
    /// The last frame.
    pub frame: Vec<u8>,
}

/// Runs the pipeline on each frame of `source`, up to `most`.
pub fn play(pipeline: &Pipeline, mut source: impl Read, most: usize) -> Result<Playback> {
    let mut workspace = pipeline.workspace()?;
    let mut frame = vec![0; pipeline.inputs()[0].shape().iter().product()];
    let mut logits = Tensor::zeros(pipeline.outputs()[0].shape())?;
    let mut latencies = Vec::new();
    let mut allocations = None;
    let mut hash = Sha256::new();
    while latencies.len() < most && read_frame(&mut source, &mut frame, latencies.len())? {
        let start = Instant::now();
        let (outcome, count) =
            counted(|| workspace.run(&[frame[..].into()], &mut [(&mut logits).into()]));
        outcome?;
        latencies.push(start.elapsed());
        allocations = allocations.max((latencies.len() > 1).then_some(count));
        hash.update(logits.try_digest()?.as_bytes());
    }
    ensure!(!latencies.is_empty(), "there were no frames");
    latencies.sort();
    let digest = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Playback { latencies, allocations, digest, frame })
}

/// Fills `frame`, or says that the stream ended before it.
pub fn read_frame(source: &mut impl Read, frame: &mut [u8], frames_before: usize) -> Result<bool> {
    let mut filled = 0;
    while filled < frame.len() {
        match source.read(&mut frame[filled..]) {
            Ok(0) if filled == 0 => return Ok(false),
            Ok(0) => bail!(
                "after {frames_before} whole frames the stream ends {filled} bytes into one of {}: are the size and the pixel format right?",
                frame.len()
            ),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            read => filled += read.context("cannot read a frame")?,
        }
    }
    Ok(true)
}

impl fmt::Display for Playback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frames = self.latencies.len();
        let rate = frames as f64 / self.latencies.iter().sum::<Duration>().as_secs_f64();
        let [p50, p90, p99, most] = [50, 90, 99, 100].map(|percent| {
            self.latencies[(frames * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
        });
        writeln!(f, "frames: {frames}, {rate:.1} a second")?;
        writeln!(
            f,
            "latency: p50 {p50:.2} ms, p90 {p90:.2} ms, p99 {p99:.2} ms, max {most:.2} ms"
        )?;
        match self.allocations {
            Some(count) => writeln!(f, "allocations per frame: {count}")?,
            None => writeln!(f, "allocations are counted from the second frame on")?,
        }
        write!(f, "digest logits {}", self.digest)
    }
}
