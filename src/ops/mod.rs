//! Every operation, written once: its arguments are checked, then it is lowered to plans.

pub mod activation;
pub mod attention;
pub mod conv;
pub mod deformable;
pub mod elementwise;
pub mod embedding;
pub mod epilogue;
mod evaluate;
mod expr;
pub mod filter;
pub mod layout;
pub mod matmul;
pub mod norm;
mod operation;
pub mod pixels;
pub mod pool;
#[cfg(feature = "gpu")]
pub mod probes;
pub mod random;
pub mod softmax;
mod view;
pub mod window;

use expr::Expr;
pub use operation::Operation;
use view::View;
