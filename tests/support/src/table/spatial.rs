//! Interpolation, grid sampling and detection.

use samebits::{
    BackwardOps, CoordinateMode, GridSampleOptions, InterpolateMode, InterpolateOptions,
    NearestRounding, NmsOptions, RoiAlignOptions, SampleMode, SamplePadding,
};

use super::case::set_if;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, upstream, grid, boxes] =
        ["input", "upstream", "grid", "boxes"].map(|name| move || case.tensor(name));
    let images = || case.input("images").index();
    let shape = || case.option::<Vec<usize>>("input_shape");
    Some(match case.op.as_str() {
        "interpolate" => backend.interpolate(input(), &resizing(case)).outcome(),
        "interpolate_backward" => {
            backend.interpolate_backward(upstream(), &shape(), &resizing(case)).outcome()
        }
        "grid_sample" => backend.grid_sample(input(), grid(), &sampling(case)).outcome(),
        "grid_sample_input_backward" => backend
            .grid_sample_input_backward(upstream(), grid(), &shape(), &sampling(case))
            .outcome(),
        "grid_sample_grid_backward" => backend
            .grid_sample_grid_backward(upstream(), input(), grid(), &sampling(case))
            .outcome(),
        "roi_align" => backend.roi_align(input(), boxes(), images(), &regions(case)).outcome(),
        "roi_align_backward" => backend
            .roi_align_backward(upstream(), boxes(), images(), &shape(), &regions(case))
            .outcome(),
        "non_max_suppression" => backend
            .non_max_suppression(boxes(), case.tensor("scores"), &suppression(case))
            .outcome(),
        _ => return None,
    })
}

fn resizing(case: &Case) -> InterpolateOptions {
    type Options = InterpolateOptions;
    let modes = [
        ("nearest", InterpolateMode::Nearest),
        ("nearest_exact", InterpolateMode::NearestExact),
        ("linear", InterpolateMode::Linear),
        ("cubic", InterpolateMode::Cubic),
        ("lanczos3", InterpolateMode::Lanczos3),
    ];
    let coordinates = [
        ("half_pixel", CoordinateMode::HalfPixel),
        ("half_pixel_symmetric", CoordinateMode::HalfPixelSymmetric),
        ("pytorch_half_pixel", CoordinateMode::PytorchHalfPixel),
        ("align_corners", CoordinateMode::AlignCorners),
        ("asymmetric", CoordinateMode::Asymmetric),
    ];
    let roundings = [
        ("floor", NearestRounding::Floor),
        ("ceil", NearestRounding::Ceil),
        ("round_prefer_floor", NearestRounding::RoundPreferFloor),
        ("round_prefer_ceil", NearestRounding::RoundPreferCeil),
    ];
    let options = match case.per_axis("size") {
        Some(size) => Options::to_size(size),
        None => Options::by_scale(&case.option::<Vec<f64>>("scale")),
    };
    let options = set_if(options, case.choice("mode", &modes), Options::mode);
    let options = set_if(options, case.optional("align_corners"), Options::align_corners);
    let options = set_if(options, case.choice("coordinates", &coordinates), Options::coordinates);
    let options = set_if(options, case.choice("rounding", &roundings), Options::rounding);
    let options = set_if(options, case.optional("cubic_coefficient"), Options::cubic_coefficient);
    let options = set_if(options, case.optional("antialias"), Options::antialias);
    set_if(options, case.optional("exclude_outside"), Options::exclude_outside)
}

fn sampling(case: &Case) -> GridSampleOptions {
    type Options = GridSampleOptions;
    let modes = [
        ("linear", SampleMode::Linear),
        ("nearest", SampleMode::Nearest),
        ("cubic", SampleMode::Cubic),
    ];
    let paddings = [
        ("zeros", SamplePadding::Zeros),
        ("border", SamplePadding::Border),
        ("reflection", SamplePadding::Reflection),
    ];
    let options = set_if(Options::new(), case.choice("mode", &modes), Options::mode);
    let options = set_if(options, case.choice("padding", &paddings), Options::padding);
    set_if(options, case.optional("align_corners"), Options::align_corners)
}

fn regions(case: &Case) -> RoiAlignOptions {
    let options = RoiAlignOptions::new(case.per_axis("size").expect("a region has a size"));
    let options = set_if(options, case.optional("spatial_scale"), RoiAlignOptions::spatial_scale);
    let options = set_if(options, case.optional("sampling_ratio"), RoiAlignOptions::sampling_ratio);
    set_if(options, case.optional("aligned"), RoiAlignOptions::aligned)
}

pub(super) fn suppression(case: &Case) -> NmsOptions {
    let options = NmsOptions::new(case.option("iou_threshold"));
    let options = set_if(options, case.optional("score_threshold"), NmsOptions::score_threshold);
    set_if(options, case.optional("max_boxes"), NmsOptions::max_boxes)
}
