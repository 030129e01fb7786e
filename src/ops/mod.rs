//! Every operation, written once: its arguments are checked, then it is lowered to plans.

pub mod activation;
pub mod attention;
pub mod augment;
pub mod autodiff;
pub mod cast;
pub mod complex;
pub mod conv;
mod copy;
pub mod dot;
pub mod elementwise;
pub mod embedding;
pub mod epilogue;
mod evaluate;
mod expr;
pub mod fft;
pub mod filter;
pub mod frame;
pub mod function;
pub mod indexing;
pub mod layout;
pub mod loss;
pub mod matmul;
pub mod norm;
pub mod number;
mod operation;
pub mod optimiser;
pub mod pad;
pub mod pixels;
mod pointwise;
pub mod pool;
#[cfg(feature = "gpu")]
pub mod probes;
pub mod quantized;
pub mod random;
pub mod reduce;
pub mod resample;
pub mod sequence;
pub mod softmax;
pub mod structure;
pub mod suppression;
mod table;
mod view;
pub mod window;

use expr::Expr;
pub use operation::Operation;
use view::View;
