//! Finds objects in pictures or in a video with an ONNX detector, to the same bits on every backend.
//!
//! ```text
//! python onnx/scripts/export_detr.py detr
//! cargo run --release --example detect -- detr.onnx photo.jpg --labels detr.txt --draw boxes
//! ffmpeg -i clip.mp4 -f rawvideo -pix_fmt nv12 - | cargo run --release --example detect -- detr.onnx --size 1920x1080
//! ```

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use samebits::{AnyBackend, ColorSpace, Picture, PixelFormat};
use samebits_examples::backends;
use samebits_examples::console::{exit_with, note, print};
use samebits_examples::detection::report::{Labels, Report};
use samebits_examples::detection::{Detector, FrameLayout, Settings, draw};
use samebits_examples::files::write_atomically;
use samebits_examples::video::{FrameSize, read_frame};
use samebits_onnx::Model;

/// Prints a line of JSON with the boxes of each picture or frame, and then their digest on standard error.
#[derive(Parser)]
struct Arguments {
    /// A detector in ONNX form, with YOLO's output or DETR's
    model: PathBuf,
    /// JPEG or PNG files
    #[arg(required_unless_present = "size")]
    pictures: Vec<PathBuf>,
    /// Read raw frames of this size from standard input
    #[arg(long, value_name = "WIDTHxHEIGHT", conflicts_with = "pictures")]
    size: Option<FrameSize>,
    /// Those frames' format: nv12, yuv420p, yuyv422, rgb24, bgr24, rgba, bgra or gray
    #[arg(long, value_name = "FORMAT", default_value = "nv12", conflicts_with = "pictures")]
    pix_fmt: PixelFormat,
    /// Their colour space: bt601, bt601-full, bt709 or bt709-full
    #[arg(long, value_name = "SPACE", default_value = "bt601", conflicts_with = "pictures")]
    color_space: ColorSpace,
    /// A text file with each class's name on a line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Write each frame with its boxes to this folder, as boxes-000000.png and on
    #[arg(long, value_name = "FOLDER")]
    draw: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// cpu, threaded, threaded:N, gpu or auto
    #[arg(long, default_value = "threaded")]
    backend: String,
    /// Also print the pipeline's steps, and the time of each, on standard error
    #[arg(long)]
    profile: bool,
}

struct Program<'a> {
    arguments: &'a Arguments,
    backend: AnyBackend,
    model: Model,
    labels: Labels,
    /// For the latest layout of frame.
    detector: Option<Detector>,
    report: Report,
}

impl Program<'_> {
    fn take(&mut self, bytes: &[u8], layout: FrameLayout, file: Option<&Path>) -> Result<()> {
        let Arguments { model, settings, draw, profile, .. } = self.arguments;
        let detector = match self.detector.take().filter(|detector| detector.layout == layout) {
            Some(detector) => detector,
            None => Detector::new(&self.backend, &self.model, layout, *settings)
                .with_context(|| format!("cannot detect with {}", model.display()))?,
        };
        let detector = self.detector.insert(detector);
        if *profile && self.report.frames == 0 {
            note(detector.pipeline().profile(&[bytes.into()])?);
        }
        let detections: Vec<_> = detector.detect(bytes)?.collect();
        if let Some(folder) = draw {
            let path = folder.join(format!("boxes-{:06}.png", self.report.frames));
            write_atomically(
                &path,
                &draw::annotated(&layout.frame(bytes)?, &detections, &self.labels)?,
            )
            .with_context(|| format!("cannot write {}", path.display()))?;
        }
        print(self.report.add(file, &detections, &self.labels)?)
    }
}

fn main() -> ExitCode {
    exit_with(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { size, pix_fmt, color_space, .. } = arguments;
    ensure!(!(size.is_some() && stdin().is_terminal()), "--size needs frames piped in");
    let mut program = Program {
        arguments,
        labels: arguments.labels.as_deref().map(Labels::read).transpose()?.unwrap_or_default(),
        model: Model::load(&arguments.model)?,
        backend: backends::open(&arguments.backend)?,
        detector: None,
        report: Report::default(),
    };
    for path in &arguments.pictures {
        let picture = Picture::open(path)?;
        let layout = FrameLayout {
            size: [picture.height(), picture.width()],
            format: PixelFormat::Rgb,
            color_space,
        };
        program.take(picture.bytes(), layout, Some(path))?;
    }
    if let Some(FrameSize { width, height }) = size {
        let layout = FrameLayout { size: [height, width], format: pix_fmt, color_space };
        let mut frame = vec![0; layout.bytes()];
        while read_frame(&mut stdin().lock(), &mut frame, program.report.frames)? {
            program.take(&frame, layout, None)?;
        }
    }
    ensure!(program.report.frames > 0, "there were no frames");
    note(format_args!("digest boxes {}", program.report.digest()));
    Ok(())
}
