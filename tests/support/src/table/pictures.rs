//! Byte pixels in: resizing and normalising.

use samebits::{BackwardOps, KernelError, Pixels, ResizeFilter};

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    Some(match case.op.as_str() {
        "resize_pixels" => {
            let [height, width] = case.option("size");
            let filter = case.choice("filter", FILTERS)?;
            pixels(case)
                .map(|pixels| backend.resize_pixels(pixels, height, width, filter))
                .outcome()
        }
        "normalize_pixels" => {
            let [mean, std]: [Vec<f32>; 2] = ["mean", "std"].map(|name| case.option(name));
            pixels(case).map(|pixels| backend.normalize_pixels(pixels, &mean, &std)).outcome()
        }
        _ => return None,
    })
}

/// Every resize filter, by the name that cases call it.
pub const FILTERS: &[(&str, ResizeFilter)] = &[
    ("nearest", ResizeFilter::Nearest),
    ("box", ResizeFilter::Box),
    ("bilinear", ResizeFilter::Bilinear),
    ("bicubic", ResizeFilter::Bicubic),
    ("lanczos3", ResizeFilter::Lanczos3),
];

fn pixels(case: &Case) -> Result<Pixels<'_>, KernelError> {
    let whole = Pixels::from_tensor(case.input("pixels").byte())?;
    match case.optional::<[usize; 4]>("crop") {
        Some([top, left, height, width]) => whole.crop(top, left, height, width),
        None => Ok(whole),
    }
}
