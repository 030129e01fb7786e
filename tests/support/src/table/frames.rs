//! The methods of `FrameOps`. A frame is the input `bytes`, with a `source` format and a `frame_size`.

use samebits::{
    BackwardOps, Frame, FrameOps, FrameOptions, Interpolation, KernelError, Mapping, PixelFormat,
};

use super::case::set_if;
use super::spatial::suppression;
use super::value::{IntoOutcome, on_tensor};
use super::{Case, Outcome, Value};

/// Every interpolation, by the name that cases call it.
pub const INTERPOLATIONS: &[(&str, Interpolation)] = &[
    ("nearest", Interpolation::Nearest),
    ("linear", Interpolation::Linear),
    ("linear_exact", Interpolation::LinearExact),
    ("area", Interpolation::Area),
];

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    Some(match case.op.as_str() {
        "convert_frame" => {
            frame(case).map(|frame| backend.convert_frame(&frame, format(case))).outcome()
        }
        "resample_frame" => {
            frame(case).map(|frame| backend.resample_frame(&frame, &options(case))).outcome()
        }
        "preprocess_frame" => {
            let [mean, std]: [Vec<f32>; 2] = ["mean", "std"].map(|name| case.option(name));
            frame(case)
                .map(|frame| backend.preprocess_frame(&frame, &options(case), &mean, &std))
                .outcome()
        }
        "boxes_in_frame" => backend
            .boxes_in_frame(case.tensor("boxes"), case.option("frame_size"), &options(case))
            .outcome(),
        "batched_nms" => {
            let classes = case.inputs.get("classes").map(Value::index);
            let kept = backend.batched_nms(
                case.tensor("boxes"),
                case.tensor("scores"),
                classes,
                &suppression(case),
            );
            kept.map(|kept| (kept.indices, kept.counts)).outcome()
        }
        "take_kept" => {
            on_tensor!(case.input("values"), values => backend.take_kept(values, case.input("indices").index()).outcome())
        }
        _ => return None,
    })
}

fn format(case: &Case) -> PixelFormat {
    case.optional::<String>("format").map_or(PixelFormat::Rgb, |name| name.parse().unwrap())
}

fn frame(case: &Case) -> Result<Frame<'_>, KernelError> {
    let (bytes, format) = (case.input("bytes").byte(), case.option::<String>("source").parse()?);
    let [height, width] = case.option("frame_size");
    let frame = match case.optional("row_stride") {
        Some(row_stride) => Frame::strided(bytes, format, height, width, row_stride)?,
        None => Frame::new(bytes, format, height, width)?,
    };
    let color_space =
        case.optional::<String>("color_space").map(|name| name.parse()).transpose()?;
    Ok(set_if(frame, color_space, Frame::color_space))
}

fn options(case: &Case) -> FrameOptions<'_> {
    let [height, width] = case.option("size");
    let is = |name| case.optional(name) == Some(true);
    let mapping = match case.inputs.get("matrices").map(Value::typed) {
        Some(matrices) if is("inverse") => Mapping::InverseWarp(matrices),
        Some(matrices) => Mapping::Warp(matrices),
        None if is("letterbox") => Mapping::Letterbox,
        None => Mapping::Stretch,
    };
    let options = FrameOptions::new(height, width)
        .format(format(case))
        .mapping(mapping)
        .replicate_border(is("replicate_border"));
    let options =
        set_if(options, case.choice("interpolation", INTERPOLATIONS), FrameOptions::interpolation);
    let options =
        set_if(options, case.inputs.get("regions").map(Value::index), FrameOptions::regions);
    // Through a wider type, so that a number too large for a level keeps its low bits.
    let fill = case.optional::<[u64; 4]>("fill").map(|levels| levels.map(|level| level as u8));
    set_if(options, fill, FrameOptions::fill)
}
