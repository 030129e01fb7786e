//! The description of a shader: its WGSL files, and the declarations that are generated for them.

use std::fmt;

use super::adapter::GpuMode;
use crate::plan::{EpilogueSteps, FormulaBody, Op};
use crate::tensor::Width;

macro_rules! files {
    ($($name:ident: $($file:literal)+;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum File {
            $($name,)*
        }

        impl File {
            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($(include_str!(concat!("../shaders/", $file, ".wgsl"))),+),)*
                }
            }
        }
    };
}

files! {
    Map: "map";
    NarrowMap: "narrow_map";
    Rows: "reduction" "rows" "lanes_shared";
    ShuffledRows: "reduction" "rows" "lanes_shuffled";
    Reduce: "reduction" "reduce";
    StridedCopy: "strided_copy";
    Contraction: "floats" "im2col" "epilogue" "contraction";
    Depthwise: "floats" "im2col" "epilogue" "depthwise";
    Sliding: "floats" "im2col" "epilogue" "sliding";
    Winograd: "floats" "epilogue" "winograd";
    SplitK: "floats" "epilogue" "split_k";
    BytePack: "byte_pack";
    ByteDot: "im2col" "codes" "bytes" "byte_dot";
    ByteMatrix: "im2col" "codes" "bytes" "byte_matrix";
    ByteDepthwise: "im2col" "codes" "bytes" "byte_depthwise";
    Recode: "codes" "recode";
    Attention: "floats" "attention";
    Receipt: "receipt";
    Gemm64: "gemm64";
    Fft: "fft";
    Pool: "pool";
    Gather: "gather";
    Merge: "sorted" "merge";
    Scatter: "sorted" "scatter";
    Scan: "scan";
    Check: "check";
    Resample: "resample";
    ScoreKeys: "score_keys";
    Suppress: "sorted" "suppress";
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        // Two digits, or operand 1's function `input_1` + `4` would be operand 14's.
        self.1.map_or(Ok(()), |number| write!(f, "_{number:02}"))
    }
}

/// How a shader reaches a buffer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    /// Elements of fewer bits than a word has.
    Narrow(Width),
    Words,
    /// 64-bit elements.
    Doubles,
    /// Only ever four aligned words at a time.
    Vectors,
    /// Only ever four aligned bytes at a time.
    Quads,
    /// Through atomic operations that the shader writes itself.
    Atomic,
    /// Vectors that the shader both writes and reads, by its own indexing.
    Scratch,
}

impl Access {
    /// Whether the shader may write to a buffer that is declared as an input.
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Atomic | Self::Scratch)
    }
}

impl From<Width> for Access {
    fn from(width: Width) -> Self {
        match width {
            Width::Bits32 => Self::Words,
            Width::Bits64 => Self::Doubles,
            _ => Self::Narrow(width),
        }
    }
}

/// A name in a shader. A formula's operands share theirs, and are told apart by a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub &'static str, pub Option<usize>);

impl From<&'static str> for Name {
    fn from(name: &'static str) -> Self {
        Self(name, None)
    }
}

/// The parameters that every shader starts with: the zeros of the optimisation barriers, and the dispatch's place in
/// its grid.
pub const BARRIER_PARAMETERS: [&str; 2] = ["zero", "other_zero"];
pub const GRID_PARAMETERS: [&str; 2] = ["groups_across", "first_group"];

/// Launches of one shader that share a dispatch. Each has a range of the workgroups.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Parts {
    /// Each part's first workgroup.
    pub starts: Vec<u32>,
    /// The parameters that differ, by their numbers, with each part's value.
    pub values: Vec<(usize, Vec<u32>)>,
}

/// Something that a shader's file uses, and that `source.rs` writes for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Declaration {
    /// A boolean constant or, with no value, a boolean that is read from the parameters.
    Flag(&'static str, Option<bool>),
    Constant(&'static str, u32),
    /// A constant that is read from the parameters instead.
    Variable(&'static str),
    /// `p.name`
    Parameter(Name),
    /// `p.name`, which stays a run-time value even in a specialised shader.
    Hidden(Name),
    /// `p.name_z`, `p.name_y` and `p.name_x`
    Axes(&'static str),
    /// `fn name(position) -> address`, over this many axes.
    Layout(Name, usize),
    /// `fn name(address)`, `fn name4(address, count)` and `fn name_strided4(address, count, stride)`.
    /// With no access there is no buffer, and they give zeros.
    Input(Name, Option<Access>),
    /// As an input called `out`, with `store` and `store4`.
    Output(Access),
    /// `fn name(address)`, which gives the address itself.
    Position(Name),
    /// `fn name(address)`, which is `narrow(address)` as a 64-bit lane.
    Widened {
        name: Name,
        narrow: Name,
        signed: bool,
    },
    /// `fn name()`, which joins the parameters `name_00` and, for a 64-bit lane, `name_01`.
    Literal(&'static str),
    /// `fn copy(position)`, over this many regions. Each has `source`, `from`, `to` and `p.end`, with its number.
    Regions(usize, Access),
    /// `fn complex_product(a, b)`
    ComplexProduct,
    /// `fn twiddled(value, root)`, and `fn butterfly(values, roots)` of this radix.
    Butterfly(usize),
    /// `fn requantized(sum, scale, bias)`, with the parameters `of_codes_00` and on.
    Requantized,
    /// `fn added(first, second)`, with the parameters `of_sum_00` and on.
    Added,
    /// The functions of a formula.
    Formula(FormulaBody),
    /// `fn name(a, b)`, which is this step.
    Step(&'static str, Op),
    /// `fn epilogue` and `fn residuals_at`. The steps' constants are parameters, and are zeros here.
    Epilogue(EpilogueSteps),
    /// `group_index` then counts within a part, and `p` has that part's values.
    Parts(Parts),
}

/// All that determines the text of a shader, and so the key of the pipeline cache.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub mode: GpuMode,
    /// The width of a `Value`.
    pub lane: Width,
    pub file: File,
    pub declarations: Vec<Declaration>,
    /// The parameters' values, if the shader is specialised for them. Hidden parameters are zeros
    /// here.
    pub fixed: Option<Vec<u32>>,
}
