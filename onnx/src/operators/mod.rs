//! Every operator, and how it becomes calls to the kernels.

mod arithmetic;
mod attention;
mod call;
mod cast;
mod constants;
mod conv;
mod detection;
mod functions;
mod indexing;
mod integers;
mod logic;
mod matmul;
mod movement;
mod norm;
mod pool;
mod quantized;
mod reduce;
mod resample;
mod shapes;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use call::{Call, Guard, axes, axis};
pub use norm::layer_norm_over;
use samebits::{Activation, Comparison, Extreme, TensorOps};

use crate::array::Array;
use crate::attributes::Attributes;
use crate::error::Result;
use functions::{activation, of_floats};

pub struct Operator {
    pub name: &'static str,
    pub max_inputs: usize,
    /// The names of the attributes that it accepts, separated by spaces.
    pub attributes: &'static str,
    /// The inputs whose values the host must know.
    pub host_inputs: &'static [usize],
    /// The inputs of which only the shape or the type matters.
    pub shape_only_inputs: &'static [usize],
    /// The inputs that are only clamping bounds, so that saturating them to `i32` changes nothing.
    pub saturating_inputs: &'static [usize],
    /// Whether a node with these attributes reads data on the host, and so cannot be recorded.
    pub is_eager: fn(&Attributes) -> bool,
    lowering: Lowering,
}

enum Lowering {
    One(fn(&Call) -> Result<Array>),
    Several(fn(&Call) -> Result<Vec<Array>>),
}

/// An operator with one output.
const fn one(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static str,
    lower: fn(&Call) -> Result<Array>,
) -> Operator {
    Operator {
        name,
        max_inputs,
        attributes,
        host_inputs: &[],
        shape_only_inputs: &[],
        saturating_inputs: &[],
        is_eager: |_| false,
        lowering: Lowering::One(lower),
    }
}

/// An operator with several outputs.
const fn several(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static str,
    lower: fn(&Call) -> Result<Vec<Array>>,
) -> Operator {
    Operator {
        lowering: Lowering::Several(lower),
        ..one(name, max_inputs, attributes, shapes::identity)
    }
}

impl Operator {
    const fn host_inputs(self, host_inputs: &'static [usize]) -> Self {
        Self { host_inputs, ..self }
    }

    const fn shape_only_inputs(self, shape_only_inputs: &'static [usize]) -> Self {
        Self { shape_only_inputs, ..self }
    }

    const fn saturating_inputs(self, saturating_inputs: &'static [usize]) -> Self {
        Self { saturating_inputs, ..self }
    }

    const fn eager_if(self, is_eager: fn(&Attributes) -> bool) -> Self {
        Self { is_eager, ..self }
    }

    /// The order in which its kernel reads its second input, if that is not the model's.
    pub fn weight_order(&self, attributes: &Attributes, rank: usize) -> Option<Vec<usize>> {
        match (self.name, rank) {
            ("Conv" | "DeformConv", 2..) => Some(conv::kernel_order(rank)),
            ("ConvTranspose", 2..) => Some((2..rank).chain([0, 1]).collect()),
            ("Gemm", 2) => attributes.flag("transB", false).ok()?.then(|| vec![1, 0]),
            _ => None,
        }
    }

    pub fn lower(&self, call: &Call) -> Result<Vec<Array>> {
        match self.lowering {
            Lowering::One(lower) => Ok(vec![lower(call)?]),
            Lowering::Several(lower) => lower(call),
        }
    }
}

pub fn find(name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<HashMap<&str, &Operator>> =
        LazyLock::new(|| OPERATORS.iter().map(|operator| (operator.name, operator)).collect());
    BY_NAME.get(name).copied()
}

const ANY: usize = usize::MAX;
const ARG: &str = "axis keepdims select_last_index";
const CONV: &str = "auto_pad dilations group kernel_shape pads strides";
const REDUCE: &str = "axes keepdims noop_with_empty_axes";

#[rustfmt::skip]
static OPERATORS: &[Operator] = &[
    one("Abs", 1, "", arithmetic::abs),
    one("Add", 2, "", |call| arithmetic::ADD.of_two(call)),
    one("And", 2, "", |call| logic::binary(call, |backend, a, b| backend.logical_and(a, b))),
    one("ArgMax", 1, ARG, |call| reduce::arg_extreme(call, Extreme::Largest)),
    one("ArgMin", 1, ARG, |call| reduce::arg_extreme(call, Extreme::Smallest)),
    several("Attention", 7, attention::ATTRIBUTES, attention::attention),
    one("AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", pool::average),
    several("BatchNormalization", 5, "epsilon momentum training_mode", norm::batch),
    one("Cast", 1, "round_mode saturate to", cast::cast),
    one("CastLike", 2, "round_mode saturate", cast::cast_like).shape_only_inputs(&[1]),
    one("Ceil", 1, "", |call| of_floats(call, |backend, x| backend.ceil(x))),
    one("Clip", 3, "", arithmetic::clip).saturating_inputs(&[1, 2]),
    one("Concat", ANY, "axis", movement::concat),
    one("Constant", 0, "sparse_value value value_float value_floats value_int value_ints", constants::constant),
    one("ConstantOfShape", 1, "value", constants::of_shape).host_inputs(&[0]),
    one("Conv", 3, CONV, conv::conv),
    one("ConvInteger", 4, CONV, quantized::conv_integer),
    one("ConvTranspose", 3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides", conv::transposed),
    one("Cos", 1, "", |call| of_floats(call, |backend, x| backend.cos(x))),
    one("CumSum", 2, "exclusive reverse", reduce::cumsum).host_inputs(&[1]),
    one("DeformConv", 5, "dilations group kernel_shape offset_group pads strides", conv::deformable),
    one("DepthToSpace", 1, "blocksize mode", movement::depth_to_space),
    one("DequantizeLinear", 3, "axis block_size output_dtype", quantized::dequantize),
    one("Div", 2, "", |call| arithmetic::DIV.of_two(call)),
    several("Dropout", 3, "ratio seed", shapes::dropout).host_inputs(&[1, 2]),
    several("DynamicQuantizeLinear", 1, "", quantized::dynamic),
    one("Elu", 1, "alpha", |call| activation(call, Activation::Elu(call.attributes.float_or("alpha", 1.0)?))),
    one("Equal", 2, "", |call| logic::compare(call, Comparison::Equal, i64::eq)),
    one("Erf", 1, "", |call| of_floats(call, |backend, x| backend.erf(x))),
    one("Exp", 1, "", |call| of_floats(call, |backend, x| backend.exp(x))),
    one("Expand", 2, "", movement::expand).host_inputs(&[1]),
    one("Flatten", 1, "axis", shapes::flatten),
    one("Floor", 1, "", |call| of_floats(call, |backend, x| backend.floor(x))),
    one("Gather", 2, "axis", indexing::gather),
    one("GatherElements", 2, "axis", indexing::gather_elements),
    one("GatherND", 2, "batch_dims", indexing::gather_nd),
    one("Gelu", 1, "approximate", functions::gelu),
    one("Gemm", 3, "alpha beta transA transB", matmul::gemm),
    one("GlobalAveragePool", 1, "", |call| pool::global(call, |backend, x| backend.global_avg_pool(x))),
    one("GlobalMaxPool", 1, "", |call| pool::global(call, |backend, x| backend.global_max_pool(x))),
    one("Greater", 2, "", |call| logic::compare(call, Comparison::Greater, i64::gt)),
    one("GreaterOrEqual", 2, "", |call| logic::compare(call, Comparison::GreaterEqual, i64::ge)),
    one("GridSample", 2, "align_corners mode padding_mode", resample::grid_sample),
    one("GroupNormalization", 3, "epsilon num_groups stash_type", norm::group),
    one("HardSigmoid", 1, "alpha beta", functions::hard_sigmoid),
    one("HardSwish", 1, "", |call| activation(call, Activation::HardSwish)),
    one("Identity", 1, "", shapes::identity),
    one("InstanceNormalization", 3, "epsilon", norm::instance),
    one("IsInf", 1, "detect_negative detect_positive", logic::is_inf),
    one("IsNaN", 1, "", logic::is_nan),
    several("LayerNormalization", 3, "axis epsilon stash_type", norm::layer),
    one("LeakyRelu", 1, "alpha", |call| activation(call, Activation::LeakyRelu(call.attributes.float_or("alpha", 0.01)?))),
    one("Less", 2, "", |call| logic::compare(call, Comparison::Less, i64::lt)),
    one("LessOrEqual", 2, "", |call| logic::compare(call, Comparison::LessEqual, i64::le)),
    one("Log", 1, "", |call| of_floats(call, |backend, x| backend.log(x))),
    one("LogSoftmax", 1, "axis", |call| functions::softmax(call, |backend, x, axis| backend.log_softmax(x, axis))),
    one("MatMul", 2, "", matmul::matmul),
    one("MatMulInteger", 4, "", quantized::matmul_integer),
    one("Max", ANY, "", |call| arithmetic::MAX.of_all(call)),
    several("MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", pool::max),
    one("Min", ANY, "", |call| arithmetic::MIN.of_all(call)),
    one("Mish", 1, "", |call| activation(call, Activation::Mish)),
    one("Mod", 2, "fmod", arithmetic::modulo),
    one("Mul", 2, "", |call| arithmetic::MUL.of_two(call)),
    one("Neg", 1, "", arithmetic::neg),
    one("NonMaxSuppression", 5, "center_point_box", detection::suppress).host_inputs(&[2]).eager_if(|_| true),
    one("Not", 1, "", logic::not),
    one("Or", 2, "", |call| logic::binary(call, |backend, a, b| backend.logical_or(a, b))),
    one("PRelu", 2, "", functions::prelu),
    one("Pad", 4, "mode", movement::pad).host_inputs(&[1, 2, 3]),
    one("Pow", 2, "", arithmetic::pow),
    one("QLinearConv", 9, CONV, quantized::linear_conv),
    one("QLinearMatMul", 8, "", quantized::linear_matmul),
    one("QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantized::quantize),
    one("RMSNormalization", 2, "axis epsilon stash_type", norm::rms),
    one("Range", 3, "stash_type", constants::range).host_inputs(&[0, 1, 2]),
    one("Reciprocal", 1, "", |call| of_floats(call, |backend, x| backend.reciprocal(x))),
    one("ReduceL2", 2, REDUCE, |call| reduce::reduce(call, reduce::l2)).host_inputs(&[1]),
    one("ReduceLogSumExp", 2, REDUCE, |call| reduce::reduce(call, reduce::log_sum_exp)).host_inputs(&[1]),
    one("ReduceMax", 2, REDUCE, |call| reduce::reduce(call, reduce::max)).host_inputs(&[1]),
    one("ReduceMean", 2, REDUCE, |call| reduce::reduce(call, reduce::mean)).host_inputs(&[1]),
    one("ReduceMin", 2, REDUCE, |call| reduce::reduce(call, reduce::min)).host_inputs(&[1]),
    one("ReduceProd", 2, REDUCE, |call| reduce::reduce(call, reduce::product)).host_inputs(&[1]),
    one("ReduceSum", 2, REDUCE, |call| reduce::reduce(call, reduce::sum)).host_inputs(&[1]),
    one("Relu", 1, "", functions::relu),
    one("Reshape", 2, "allowzero", shapes::reshape).host_inputs(&[1]),
    one("Resize", 4, resample::RESIZE_ATTRIBUTES, resample::resize).host_inputs(&[1, 2, 3]),
    one("RoiAlign", 3, detection::ROI_ATTRIBUTES, detection::roi_align).eager_if(detection::reads_boxes),
    one("Round", 1, "", |call| of_floats(call, |backend, x| backend.round(x))),
    one("ScatterND", 3, "reduction", indexing::scatter_nd),
    one("Shape", 1, "end start", shapes::shape).shape_only_inputs(&[0]),
    one("Sigmoid", 1, "", |call| activation(call, Activation::Sigmoid)),
    one("Sign", 1, "", arithmetic::sign),
    one("Sin", 1, "", |call| of_floats(call, |backend, x| backend.sin(x))),
    one("Size", 1, "", shapes::size).shape_only_inputs(&[0]),
    one("Slice", 5, "", movement::slice).host_inputs(&[1, 2, 3, 4]),
    one("Softmax", 1, "axis", |call| functions::softmax(call, |backend, x, axis| backend.softmax(x, axis))),
    one("Softplus", 1, "", |call| activation(call, Activation::Softplus)),
    one("SpaceToDepth", 1, "blocksize mode", movement::space_to_depth),
    several("Split", 2, "axis num_outputs split", movement::split).host_inputs(&[1]),
    one("Sqrt", 1, "", |call| of_floats(call, |backend, x| backend.sqrt(x))),
    one("Squeeze", 2, "axes", shapes::squeeze).host_inputs(&[1]),
    one("Sub", 2, "", |call| arithmetic::SUB.of_two(call)),
    one("Sum", ANY, "", |call| arithmetic::ADD.of_all(call)),
    one("Swish", 1, "alpha", functions::swish),
    one("Tanh", 1, "", |call| activation(call, Activation::Tanh)),
    one("Tile", 2, "", movement::tile).host_inputs(&[1]),
    several("TopK", 2, "axis largest sorted", reduce::top_k).host_inputs(&[1]),
    one("Transpose", 1, "perm", shapes::transpose),
    one("Trilu", 2, "upper", movement::trilu).host_inputs(&[1]),
    one("Unsqueeze", 2, "axes", shapes::unsqueeze).host_inputs(&[1]),
    one("Where", 3, "", logic::select),
    one("Xor", 2, "", logic::xor),
];
