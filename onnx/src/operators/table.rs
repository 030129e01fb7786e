//! Every operator: its name, its most inputs, its attributes, and its lowering.

use samebits::{Activation, Extreme};

use super::microsoft::{self, quantized as q, with_channels_first};
use super::norm::Norm;
use super::recurrent::{Cell, cell};
use super::{
    Operator, arithmetic, attention, cast, constants, control, conv, detection, einsum, functions,
    grid, host, indexing, item, items, linear_attention, loss, matmul, movement, norm, one, pool,
    quantized, random, recurrent, reduce, resize, sequences, several, shapes, signal,
};
use crate::data_type::DataType::Int32;
use crate::term::Term;

const ANY: usize = usize::MAX;
const ARG: &str = "axis keepdims select_last_index";
const CONV: &str = "auto_pad dilations group kernel_shape pads strides";
const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const WINDOW: &str = "output_datatype periodic";
const MATMUL: &str = "alpha transA transB transBatchA transBatchB";

/// A recurrent layer, and the steps that are the body of its loop.
macro_rules! recurrence {
    ($name:literal, $max_inputs:literal, $layer:expr, $steps:expr) => {
        several($name, $max_inputs, recurrent::ATTRIBUTES, $layer)
            .looping_over(&several("steps of", ANY, cell::ATTRIBUTES, $steps).host_inputs(&[1]))
    };
}

/// An elementwise formula of one input or of two, or a reduction.
macro_rules! formula {
    ($name:literal, |$x:ident| $body:expr) => {
        one($name, 1, "", |call| {
            let $x = call.term(0);
            Ok($body)
        })
        .elementwise()
    };
    ($name:literal, |$a:ident, $b:ident| $body:expr) => {
        one($name, 2, "axis broadcast", |call| arithmetic::of_two(call, |$a, $b| $body))
            .elementwise()
    };
    ($name:literal, in f64 |$x:ident| $body:expr) => {
        one($name, 1, "", |call| functions::in_f64(call, |$x| $body)).elementwise()
    };
    ($name:literal, with $attributes:literal) => {
        one($name, 1, $attributes, |call| functions::with_attributes(call, $name)).elementwise()
    };
    ($name:literal, over |$x:ident, $axes:ident| $body:expr) => {
        one($name, 2, REDUCE, |call| reduce::reduce(call, |$x, $axes| $body)).host_inputs(&[1])
    };
}

/// The two that the importer adds: the flag of a branch, and the last step to each output.
pub static BRANCH: Operator = item("If", 1, "when", control::branch).host_inputs(&[0]);
pub static OUTPUT: Operator = item("output", 1, "to", cast::output);

#[rustfmt::skip]
pub static OPERATORS: &[Operator] = &[
    formula!("Abs", |x| x.abs()),
    formula!("Acos", in f64 |x| functions::other_leg(x).atan2(x)),
    formula!("Acosh", in f64 |x| functions::acosh(x)),
    formula!("Add", |a, b| a + b),
    one("AffineGrid", 2, "align_corners", grid::affine_grid).host_inputs(&[1]),
    formula!("And", |a, b| a & b),
    one("ArgMax", 1, ARG, |call| reduce::arg_extreme(call, Extreme::Largest)),
    one("ArgMin", 1, ARG, |call| reduce::arg_extreme(call, Extreme::Smallest)),
    formula!("Asin", in f64 |x| x.atan2(functions::other_leg(x))),
    formula!("Asinh", in f64 |x| functions::asinh(x)),
    formula!("Atan", in f64 |x| x.atan2(x.terms.number(1.0, x.data_type()))),
    formula!("Atanh", in f64 |x| functions::atanh(x)),
    several("Attention", 7, attention::ATTRIBUTES, attention::attention),
    one("AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", |call| pool::average(call, call.term(0))),
    several("BatchNormalization", 5, "epsilon is_test momentum spatial training_mode", norm::batch),
    one("Bernoulli", 1, "dtype seed", random::bernoulli),
    one("BitCast", 1, "to", cast::bit_cast),
    one("BitShift", 2, "direction", arithmetic::bit_shift),
    formula!("BitwiseAnd", |a, b| a & b),
    formula!("BitwiseNot", |x| !x),
    formula!("BitwiseOr", |a, b| a | b),
    formula!("BitwiseXor", |a, b| a ^ b),
    one("BlackmanWindow", 1, WINDOW, |call| signal::window(call, &[0.42, -0.5, 0.08])).host_inputs(&[0]),
    one("Cast", 1, "round_mode saturate to", cast::cast).elementwise(),
    one("CastLike", 2, "round_mode saturate", |call| cast::converted(call, call.input(1)?.data_type)).shape_only_inputs(&[1]).elementwise(),
    several("CausalConvWithState", 4, "activation dilation", conv::causal),
    formula!("Ceil", |x| x.ceil()),
    formula!("Celu", with "alpha"),
    one("CenterCropPad", 2, "axes", movement::center_crop_pad).host_inputs(&[1]),
    one("Clip", 3, "max min", arithmetic::clip).elementwise(),
    one("Col2Im", 3, "dilations pads strides", movement::col2im).host_inputs(&[1, 2]),
    one("Compress", 2, "axis", indexing::compress).eager(),
    one("Concat", ANY, "axis", movement::concat),
    item("ConcatFromSequence", 1, "axis new_axis", sequences::concat),
    one("Constant", 0, "sparse_value value value_float value_floats value_int value_ints", constants::constant),
    one("ConstantOfShape", 1, "value", constants::of_shape).host_inputs(&[0]),
    one("Conv", 3, CONV, conv::conv),
    one("ConvInteger", 4, CONV, |call| quantized::conv_sums(call, call.term(0), [1, 2, 3])),
    one("ConvTranspose", 3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides", conv::transposed),
    formula!("Cos", |x| x.cos()),
    formula!("Cosh", in f64 |x| functions::cosh(x)),
    one("CumProd", 2, "exclusive reverse", reduce::cumprod).host_inputs(&[1]),
    one("CumSum", 2, "exclusive reverse", reduce::cumsum).host_inputs(&[1]),
    one("DFT", 3, "axis inverse onesided", signal::dft).host_inputs(&[1, 2]),
    one("DeformConv", 5, "dilations group kernel_shape offset_group pads strides", conv::deformable),
    one("DepthToSpace", 1, "blocksize mode", movement::depth_to_space),
    one("DequantizeLinear", 3, "axis block_size output_dtype", quantized::dequantize),
    one("Det", 1, "", matmul::determinant),
    formula!("Div", |a, b| a / b),
    several("Dropout", 3, "is_test ratio seed", random::dropout).host_inputs(&[1, 2]),
    several("DynamicQuantizeLinear", 1, "", quantized::dynamic),
    one("Einsum", ANY, "equation", einsum::einsum),
    formula!("Elu", with "alpha"),
    formula!("Equal", |a, b| a.equal(b)),
    formula!("Erf", |x| reduce::analytic(x, Term::erf)),
    formula!("Exp", |x| x.exp()),
    one("Expand", 2, "", movement::expand).host_inputs(&[1]),
    formula!("Expm1", |x| x.expm1()),
    one("EyeLike", 1, "dtype k", constants::eye_like).shape_only_inputs(&[0]),
    one("Flatten", 1, "axis", shapes::flatten),
    formula!("Floor", |x| x.floor()),
    recurrence!("GRU", 6, |call| recurrent::in_floats(call, Cell::Gru), |call| cell::in_floats(call, Cell::Gru)),
    one("Gather", 2, "axis", indexing::gather),
    one("GatherElements", 2, "axis", |call| Ok(call.term(0).take_along(call.axis(0, call.rank(0)?)?, call.term(1)))),
    one("GatherND", 2, "batch_dims", |call| Ok(call.term(0).gather_nd(call.term(1), call.attributes.count("batch_dims", Some(0))?))),
    one("GeGLU", 2, "approximate", |call| functions::gated(call, functions::gelu(call)?)),
    one("Gelu", 1, "approximate", functions::gelu).elementwise(),
    one("Gemm", 3, "alpha beta broadcast transA transB", matmul::gemm),
    one("GlobalAveragePool", 1, "", |call| pool::global(call.term(0), Term::mean)),
    one("GlobalLpPool", 1, "p", pool::global_lp),
    one("GlobalMaxPool", 1, "", |call| pool::global(call.term(0), Term::max_over)),
    formula!("Greater", |a, b| a.greater(b)),
    formula!("GreaterOrEqual", |a, b| a.greater_equal(b)),
    one("GridSample", 2, "align_corners mode padding_mode", grid::grid_sample),
    one("GroupNormalization", 3, "epsilon num_groups stash_type", norm::group),
    one("GroupedMatMul", 4, "transB", matmul::grouped),
    one("HammingWindow", 1, "alpha beta output_datatype periodic", signal::hamming).host_inputs(&[0]),
    one("HannWindow", 1, WINDOW, |call| signal::window(call, &[0.5, -0.5])).host_inputs(&[0]),
    formula!("HardSigmoid", with "alpha beta"),
    formula!("HardSwish", |x| x.activate(Activation::HardSwish)),
    one("Hardmax", 1, "axis", |call| functions::along_rows(call, functions::hardmax)),
    item("Identity", 1, "", |call| call.item(0).cloned()).elementwise(),
    item("If", 1, "else_branch then_branch", control::merge).host_inputs(&[0]),
    #[cfg(feature = "pictures")]
    one("ImageDecoder", 1, "pixel_format", host::decode_image).eager(),
    one("InstanceNormalization", 3, "epsilon", |call| norm::in_groups(call.term(0), None, [call.term(1), call.term(2)], norm::epsilon(call)?)),
    one("IsInf", 1, "detect_negative detect_positive", arithmetic::is_inf).elementwise(),
    formula!("IsNaN", |x| x.is_nan()),
    one("LRN", 1, "alpha beta bias size", norm::local_response),
    recurrence!("LSTM", 8, |call| recurrent::in_floats(call, Cell::Lstm), |call| cell::in_floats(call, Cell::Lstm)),
    several("LayerNormalization", 3, "axis epsilon stash_type", |call| norm::layer(call, Norm::Layer)),
    formula!("LeakyRelu", with "alpha"),
    formula!("Less", |a, b| a.less(b)),
    formula!("LessOrEqual", |a, b| a.less_equal(b)),
    several("LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads", linear_attention::linear_attention),
    formula!("Log", |x| x.log()),
    formula!("Log1p", |x| x.log1p()),
    one("LogCumSumExp", 1, "axis", reduce::log_cumsum_exp),
    one("LogSoftmax", 1, "axis", |call| functions::along_rows(call, Term::log_softmax)),
    items("Loop", ANY, "body", control::repeat).eager(),
    one("LpNormalization", 1, "axis p", norm::lp),
    one("LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", pool::lp),
    one("MatMul", 2, "", matmul::matmul),
    one("MatMulInteger", 4, "", quantized::matmul_integer),
    one("Max", ANY, "", |call| arithmetic::of_all(call, |a, b| a.max(b))).elementwise(),
    several("MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", |call| pool::max(call, call.term(0))),
    one("MaxRoiPool", 2, "pooled_shape spatial_scale", detection::max_roi_pool).eager(),
    one("MaxUnpool", 3, "kernel_shape pads strides", pool::max_unpool).host_inputs(&[2]),
    one("Mean", ANY, "", |call| Ok(arithmetic::of_all(call, |a, b| a + b)? / call.inputs.len() as f64)).elementwise(),
    one("MeanVarianceNormalization", 1, "axes epsilon", norm::mean_variance),
    one("MelWeightMatrix", 5, "output_datatype", signal::mel_weights).host_inputs(&[0, 1, 2, 3, 4]),
    one("Min", ANY, "", |call| arithmetic::of_all(call, |a, b| a.min(b))).elementwise(),
    formula!("Mish", |x| x.activate(Activation::Mish)),
    one("Mod", 2, "fmod", arithmetic::modulo).elementwise(),
    formula!("Mul", |a, b| a * b),
    one("Multinomial", 1, "dtype sample_size seed", random::multinomial),
    formula!("Neg", |x| -x),
    one("NegativeLogLikelihoodLoss", 3, "ignore_index reduction", |call| loss::negative_log_likelihood(call, call.term(0))),
    one("NonMaxSuppression", 5, "center_point_box", detection::suppress).eager(),
    one("NonZero", 1, "", indexing::non_zero).eager(),
    formula!("Not", |x| !x),
    one("OneHot", 3, "axis", indexing::one_hot).host_inputs(&[1]),
    item("Optional", 1, "type", sequences::optional),
    item("OptionalGetElement", 1, "", sequences::element),
    item("OptionalHasElement", 1, "", sequences::has_element).shape_only_inputs(&[0]),
    formula!("Or", |a, b| a | b),
    one("PRelu", 2, "", functions::prelu),
    one("Pack", 1, "axis bits group_size output_type radix", cast::pack),
    one("Pad", 4, "mode paddings pads value", movement::pad).host_inputs(&[1, 2, 3]),
    one("Pow", 2, "axis broadcast", arithmetic::pow).elementwise(),
    one("QLinearConv", 9, CONV, |call| quantized::linear_conv(call, call.term(0))),
    one("QLinearMatMul", 8, "", quantized::linear_matmul),
    one("QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantized::quantize),
    several("RMSNormalization", 2, "axis epsilon stash_type", |call| norm::layer(call, Norm::Rms)),
    recurrence!("RNN", 6, |call| recurrent::in_floats(call, Cell::Plain), |call| cell::in_floats(call, Cell::Plain)),
    one("RandomNormal", 0, "dtype mean scale seed shape", random::normal),
    one("RandomNormalLike", 1, "dtype mean scale seed", random::normal).shape_only_inputs(&[0]),
    one("RandomUniform", 0, "dtype high low seed shape", random::uniform),
    one("RandomUniformLike", 1, "dtype high low seed", random::uniform).shape_only_inputs(&[0]),
    one("Range", 3, "stash_type", constants::range).host_inputs(&[0, 1, 2]),
    formula!("Reciprocal", |x| 1.0 / x),
    formula!("ReduceL1", over |x, axes| x.abs().sum(axes)),
    formula!("ReduceL2", over |x, axes| reduce::l2(x, axes)),
    formula!("ReduceLogSum", over |x, axes| reduce::analytic(x, |x| x.sum(axes).log())),
    formula!("ReduceLogSumExp", over |x, axes| reduce::log_sum_exp(x, axes)),
    formula!("ReduceMax", over |x, axes| x.max_over(axes)),
    formula!("ReduceMean", over |x, axes| x.mean(axes)),
    formula!("ReduceMin", over |x, axes| x.min_over(axes)),
    formula!("ReduceProd", over |x, axes| x.product(axes)),
    formula!("ReduceSum", over |x, axes| x.sum(axes)),
    formula!("ReduceSumSquare", over |x, axes| (x * x).sum(axes)),
    formula!("Relu", |x| functions::relu(x)),
    one("Reshape", 2, "allowzero shape", shapes::reshape).host_inputs(&[1]),
    one("Resize", 4, resize::RESIZE_ATTRIBUTES, resize::resize).host_inputs(&[1, 2, 3]),
    one("ReverseSequence", 2, "batch_axis time_axis", movement::reverse_sequence),
    one("RoiAlign", 3, detection::ROI_ATTRIBUTES, detection::roi_align).eager_if(detection::reads_boxes),
    one("RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", attention::rotary_embedding),
    formula!("Round", |x| x.round()),
    one("STFT", 4, "onesided", signal::stft).host_inputs(&[1, 3]),
    items("Scan", ANY, control::SCAN_ATTRIBUTES, control::scan).eager(),
    one("Scatter", 3, "axis", indexing::scatter_elements),
    one("ScatterElements", 3, "axis reduction", indexing::scatter_elements),
    one("ScatterND", 3, "reduction", indexing::scatter_nd),
    formula!("Selu", with "alpha gamma"),
    item("SequenceAt", 2, "", sequences::at).host_inputs(&[1]),
    item("SequenceConstruct", ANY, "", sequences::construct),
    item("SequenceEmpty", 0, "dtype", sequences::construct),
    item("SequenceErase", 2, "", sequences::erase).host_inputs(&[1]),
    item("SequenceInsert", 3, "", sequences::insert).host_inputs(&[2]),
    item("SequenceLength", 1, "", sequences::length).shape_only_inputs(&[0]),
    items("SequenceMap", ANY, "body", control::sequence_map).eager(),
    one("Shape", 1, "end start", shapes::shape).shape_only_inputs(&[0]),
    one("Shrink", 1, "bias lambd", functions::shrink).elementwise(),
    formula!("Sigmoid", |x| x.sigmoid()),
    formula!("Sign", |x| x.sign()),
    // ONNX Runtime puts this one in the standard domain.
    several("SimplifiedLayerNormalization", 2, "axis epsilon stash_type", |call| norm::layer(call, Norm::Rms)),
    formula!("Sin", |x| x.sin()),
    formula!("Sinh", in f64 |x| functions::sinh(x)),
    one("Size", 1, "", shapes::size).shape_only_inputs(&[0]),
    one("Slice", 5, "axes ends starts", movement::slice).host_inputs(&[1, 2, 3, 4]),
    one("Softmax", 1, "axis", |call| functions::along_rows(call, Term::softmax)),
    several("SoftmaxCrossEntropyLoss", 3, "ignore_index reduction", loss::softmax_cross_entropy),
    formula!("Softplus", with ""),
    formula!("Softsign", with ""),
    one("SpaceToDepth", 1, "blocksize mode", movement::space_to_depth),
    several("Split", 2, "axis num_outputs split", movement::split).host_inputs(&[1]),
    item("SplitToSequence", 2, "axis keepdims", sequences::split).host_inputs(&[1]),
    formula!("Sqrt", |x| x.sqrt()),
    one("Squeeze", 2, "axes", shapes::squeeze).host_inputs(&[1]),
    formula!("Sub", |a, b| a - b),
    one("Sum", ANY, "", |call| arithmetic::of_all(call, |a, b| a + b)).elementwise(),
    one("SwiGLU", 2, "alpha", |call| functions::gated(call, functions::swish(call, 1.0)?)),
    one("Swish", 1, "alpha", |call| functions::swish(call, 1.0)).elementwise(),
    formula!("Tan", in f64 |x| x.sin() / x.cos()),
    formula!("Tanh", |x| x.tanh()),
    one("TensorScatter", 3, "axis mode", indexing::tensor_scatter),
    one("TfIdfVectorizer", 1, host::TF_IDF_ATTRIBUTES, host::tf_idf).eager(),
    formula!("ThresholdedRelu", with "alpha"),
    one("Tile", 3, "", movement::tile).host_inputs(&[1, 2]),
    several("TopK", 2, "axis k largest sorted", reduce::top_k).host_inputs(&[1]),
    one("Transpose", 1, "perm", shapes::transpose),
    one("Trilu", 2, "upper", movement::trilu).host_inputs(&[1]),
    several("Unique", 1, "axis sorted", indexing::unique).eager(),
    one("Unpack", 2, "axis bits group_size radix", cast::unpack).host_inputs(&[1]),
    one("Unsqueeze", 2, "axes", shapes::unsqueeze).host_inputs(&[1]),
    one("Upsample", 2, "height_scale mode scales width_scale", resize::resize).host_inputs(&[1]),
    one("Where", 3, "", |call| Ok(call.term(0).select(call.term(1), call.term(2)))).elementwise(),
    formula!("Xor", |a, b| a ^ b),

    one("com.microsoft.Attention", 6, "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional", microsoft::attention),
    one("com.microsoft.BiasAdd", 3, "", |call| arithmetic::of_all(call, |a, b| a + b)),
    one("com.microsoft.BiasGelu", 2, "", |call| Ok((call.term(0) + call.term(1)).activate(Activation::GeluErf))),
    one("com.microsoft.BiasSplitGelu", 2, "", microsoft::bias_split_gelu),
    one("com.microsoft.DequantizeLinear", 3, "axis", quantized::dequantize),
    recurrence!("com.microsoft.DynamicQuantizeLSTM", 12, q::dynamic_lstm, q::dynamic_lstm_steps),
    one("com.microsoft.DynamicQuantizeMatMul", 5, "", q::dynamic_matmul),
    one("com.microsoft.FastGelu", 2, "", |call| Ok(call.biased(call.term(0), 1).activate(Activation::GeluTanh))),
    one("com.microsoft.FusedConv", 4, "activation activation_params auto_pad dilations group kernel_shape pads strides", microsoft::fused_conv),
    one("com.microsoft.FusedGemm", 3, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB", microsoft::fused_gemm),
    one("com.microsoft.FusedMatMul", 2, MATMUL, microsoft::fused_matmul),
    formula!("com.microsoft.Gelu", |x| x.activate(Activation::GeluErf)),
    one("com.microsoft.GemmFastGelu", 3, "", |call| Ok(call.biased(call.term(0).matmul(call.term(1)), 2).activate(Activation::GeluTanh))),
    one("com.microsoft.GridSample", 2, "align_corners mode padding_mode", grid::grid_sample),
    one("com.microsoft.GroupNorm", 3, "activation channels_last epsilon groups", microsoft::group_norm),
    one("com.microsoft.MatMulInteger16", 2, "", |call| Ok(call.term(0).cast(Int32).matmul(call.term(1).cast(Int32)))),
    one("com.microsoft.MatMulIntegerToFloat", 7, "", q::matmul_to_float),
    one("com.microsoft.MatMulNBits", 6, "K N accuracy_level bits block_size", q::matmul_n_bits),
    one("com.microsoft.MultiHeadAttention", 6, "mask_filter_value num_heads scale unidirectional", microsoft::multi_head_attention),
    one("com.microsoft.NhwcConv", 3, CONV, microsoft::nhwc_conv),
    one("com.microsoft.NhwcMaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides", |call| with_channels_first(call.term(0), true, |x| Ok(pool::max(call, x)?[0]))),
    one("com.microsoft.QAttention", 8, "mask_filter_value num_heads scale unidirectional", q::attention),
    one("com.microsoft.QGemm", 9, "alpha transA transB", q::gemm),
    one("com.microsoft.QLinearAdd", 8, "", |call| q::requantized(call, q::floats(call, 0) + q::floats(call, 3), 6)),
    one("com.microsoft.QLinearAveragePool", 5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", |call| q::pool(call, |x| pool::average(call, x))),
    one("com.microsoft.QLinearConcat", ANY, "axis", q::concat),
    one("com.microsoft.QLinearConv", 9, "auto_pad channels_last dilations group kernel_shape pads strides", q::conv),
    one("com.microsoft.QLinearGlobalAveragePool", 5, "channels_last", |call| q::pool(call, |x| pool::global(x, Term::mean))),
    one("com.microsoft.QLinearLeakyRelu", 5, "alpha", |call| q::requantized(call, q::floats(call, 0).activate(Activation::LeakyRelu(call.attributes.float_or("alpha", 0.01)?)), 3)),
    one("com.microsoft.QLinearMul", 8, "", |call| q::requantized(call, q::floats(call, 0) * q::floats(call, 3), 6)),
    one("com.microsoft.QLinearReduceMean", 5, "axes keepdims", q::reduce_mean),
    one("com.microsoft.QLinearSigmoid", 5, "", |call| q::requantized(call, q::floats(call, 0).sigmoid(), 3)),
    one("com.microsoft.QLinearSoftmax", 5, "axis opset", q::softmax),
    one("com.microsoft.QLinearWhere", 9, "", |call| q::requantized(call, call.term(0).select(q::floats(call, 1), q::floats(call, 4)), 7)),
    one("com.microsoft.QuantizeLinear", 3, "axis", quantized::quantize),
    one("com.microsoft.QuickGelu", 1, "alpha", |call| functions::swish(call, 1.702)),
    several("com.microsoft.SkipLayerNormalization", 5, "epsilon", |call| microsoft::skip_layer_norm(call, Norm::Layer)),
    several("com.microsoft.SkipSimplifiedLayerNormalization", 4, "epsilon", |call| microsoft::skip_layer_norm(call, Norm::Rms)),
    one("com.microsoft.TransposeMatMul", 2, MATMUL, microsoft::fused_matmul),
    one("com.microsoft.Trilu", 2, "upper", movement::trilu).host_inputs(&[1]),
    // ONNX has no way to stop a gradient.
    item("samebits.Detach", 1, "", |call| call.item(0)?.try_map(|array| Ok(array.detached()))),
];
