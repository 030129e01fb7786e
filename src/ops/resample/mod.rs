//! Reading images at other positions than their pixels', and the gradients of that.

pub mod deformable;
pub mod grid;
pub mod interpolate;
mod interpolate_options;
pub mod roi_align;
mod sampler;
pub mod unfold;

pub use interpolate_options::{
    CoordinateMode, InterpolateMode, InterpolateOptions, NearestRounding,
};
