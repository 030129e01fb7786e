//! From a frame's bytes to its boxes, in one compiled pipeline around an ONNX detector.

pub mod draw;
mod heads;
pub mod report;

use anyhow::{Context, Result, bail, ensure};
use samebits::{
    Backend, ByteTensor, ColorSpace, Frame, FrameOps, FrameOptions, Mapping, NmsOptions,
    OutputBuffer, PixelFormat, Recorder, Workspace,
};
use samebits_onnx::{Dimension, Model};

use crate::video::FrameSize;
use heads::{Candidates, Head};

/// The side of the network's input, where the model leaves it open.
const USUAL_SIDE: usize = 640;

/// What stays of a detector's boxes.
#[derive(Clone, Copy, clap::Args)]
pub struct Settings {
    /// Keep the boxes that score above this [default: 0.25 for YOLO, 0.7 for DETR]
    #[arg(long, value_name = "S")]
    pub score: Option<f32>,
    /// Drop a box that overlaps a better one of its class by more than this [default: 0.7, or 1 for a
    /// model that needs no suppression]
    #[arg(long, value_name = "IOU")]
    pub overlap: Option<f32>,
    /// The most boxes in a frame
    #[arg(long, value_name = "N", default_value_t = 300)]
    pub max_boxes: usize,
    /// The size of the network's input [default: the model's, or else 640x640]
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    pub input_size: Option<FrameSize>,
}

/// How a source's frames lie in memory.
#[derive(Clone, Copy, PartialEq)]
pub struct FrameLayout {
    /// The height and the width.
    pub size: [usize; 2],
    /// Of the bytes.
    pub format: PixelFormat,
    /// For the YUV formats.
    pub color_space: ColorSpace,
}

impl FrameLayout {
    /// In one frame.
    pub fn bytes(self) -> usize {
        self.format.frame_bytes(self.size[0], self.size[1])
    }

    /// `bytes` as such a frame.
    pub fn frame<'a>(self, bytes: impl Into<samebits::FrameBytes<'a>>) -> Result<Frame<'a>> {
        Ok(Frame::new(bytes, self.format, self.size[0], self.size[1])?
            .color_space(self.color_space))
    }
}

/// One object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Left, top, right and bottom, in the frame's pixels.
    pub edges: [f32; 4],
    /// From 0 to 1.
    pub score: f32,
    /// The model's number for its class.
    pub class: i32,
}

/// A model, compiled for one layout of frame, with room for its results.
pub struct Detector {
    /// Of the frames that it takes.
    pub layout: FrameLayout,
    workspace: Workspace,
    boxes: Vec<f32>,
    scores: Vec<f32>,
    classes: Vec<i32>,
}

/// The name, the height and the width of the model's one input.
fn input_of(model: &Model, wanted: Option<FrameSize>) -> Result<(&str, [usize; 2])> {
    let [input] = model.inputs() else {
        bail!("it has {} inputs; expected one picture", model.inputs().len())
    };
    let Some([_, Dimension::Fixed(3) | Dimension::Symbolic(_) | Dimension::Unknown, height, width]) =
        input.shape.as_deref()
    else {
        bail!("its input is {input}; expected [1, 3, height, width]")
    };
    let declared = [height, width]
        .map(|side| if let &Dimension::Fixed(side) = side { side } else { USUAL_SIDE });
    Ok((&input.name, wanted.map_or(declared, |size| [size.height, size.width])))
}

impl Detector {
    /// Records and compiles every step.
    pub fn new(
        backend: &dyn Backend,
        model: &Model,
        layout: FrameLayout,
        settings: Settings,
    ) -> Result<Self> {
        let (name, size) = input_of(model, settings.input_size)?;
        let head = Head::of(model)?;
        let options = FrameOptions::new(size[0], size[1]);
        let (options, mean, std) = match head {
            Head::Yolo => (options.mapping(Mapping::Letterbox).fill([114; 3]), [0.0; 3], [1.0; 3]),
            Head::Detr => (options, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        };

        let recorder = Recorder::tuned_for(backend);
        let bytes: ByteTensor = recorder.input("frame", [layout.bytes()])?;
        let input = recorder.preprocess_frame(&layout.frame(&bytes)?, &options, &mean, &std)?;
        // The model's first convolution undoes this, and the compiler then drops both.
        let input = recorder.nhwc_to_nchw(&input)?;
        let outputs = model
            .forward(&recorder, &[(name, input.into())])
            .context("it cannot be part of a pipeline")?;
        let Candidates { boxes, scores, classes, overlap } =
            head.candidates(&recorder, &outputs, size)?;
        let least = settings.score.unwrap_or(if head == Head::Detr { 0.7 } else { 0.25 });
        ensure!(settings.max_boxes > 0, "--max-boxes must be at least 1");
        let nms = NmsOptions::new(settings.overlap.unwrap_or(overlap))
            .score_threshold(least)
            .max_boxes(settings.max_boxes);
        let kept = recorder.batched_nms(&boxes, &scores, Some(&classes), &nms)?;
        let boxes = recorder.take_kept(&boxes, &kept.indices)?;
        recorder.output("boxes", &recorder.boxes_in_frame(&boxes, layout.size, &options)?)?;
        recorder.output("scores", &recorder.take_kept(&scores, &kept.indices)?)?;
        recorder.output("classes", &recorder.take_kept(&classes, &kept.indices)?)?;
        recorder.output("count", &kept.counts)?;

        let most = kept.indices.len();
        let workspace = recorder.finish().compile(backend)?.workspace()?;
        Ok(Self {
            layout,
            workspace,
            boxes: vec![0.0; 4 * most],
            scores: vec![0.0; most],
            classes: vec![0; most],
        })
    }

    /// Its steps.
    pub fn pipeline(&self) -> &samebits::Pipeline {
        self.workspace.pipeline()
    }

    /// The objects in a frame, best first. On `CpuBackend` this allocates nothing after the first frame.
    pub fn detect(&mut self, frame: &[u8]) -> Result<impl Iterator<Item = Detection>> {
        let Self { workspace, boxes, scores, classes, .. } = self;
        let mut count = [0_i32];
        let mut outputs: [OutputBuffer; 4] =
            [boxes.into(), scores.into(), classes.into(), (&mut count[..]).into()];
        workspace.run(&[frame.into()], &mut outputs)?;
        drop(outputs);
        let all = self.boxes.as_chunks().0.iter().zip(&self.scores).zip(&self.classes);
        Ok(all.take(count[0] as usize).map(|((&edges, &score), &class)| Detection {
            edges,
            score,
            class,
        }))
    }
}
