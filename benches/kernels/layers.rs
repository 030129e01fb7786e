//! The tables in `benches/layers/`, and the work that each of their rows stands for.
//!
//! A row has a `name` (`operation/label`), `options` as in the golden cases, and `inputs`. An input
//! is a shape, filled between -1 and 1, or an object with a `shape` and one of `"range": [low,
//! high]`, `"whole_below": limit` (f32), `"index_below": limit` (i32), `"boxes_within": side` and
//! `"type": "u8"` or `"bool"`. With `"as"`, it is then widened to `"f64"`, `"i64"`, `"c64"` or `"c128"`.
//! `"N"` stands for the batch size. A row with `"gpu_only": true` would
//! take a CPU too long. `sized.json` is read once for each of [`SIZES`].

use anyhow::{Context, Result};
use samebits::{Complex, CpuBackend, TensorOps};
use samebits_testing::table::{Case, Random, Value};
use serde_json::{Value as Json, from_value};

/// Built in, so that the program also runs where the sources are not.
const TABLES: [&str; 8] = [
    include_str!("../layers/inference.json"),
    include_str!("../layers/spatial.json"),
    include_str!("../layers/dense.json"),
    include_str!("../layers/algebra.json"),
    include_str!("../layers/quantized.json"),
    include_str!("../layers/odd.json"),
    include_str!("../layers/wide.json"),
    include_str!("../layers/frames.json"),
];
/// A label, and the values of `"H"`, `"W"` and `"C"`. `"P"` is their pixels.
const SIZES: [(&str, [usize; 3]); 6] = [
    ("core_small", [8, 8, 16]),
    ("core_typical", [56, 56, 64]),
    ("core_large", [224, 224, 128]),
    ("tenth_of_4k", [684, 1216, 4]),
    ("all_of_4k", [2160, 3840, 4]),
    ("gpu_256_mb", [256, 256, 1024]),
];

pub struct Layer(Json);

pub fn all(batch: usize, gpu: bool) -> Result<Vec<Layer>> {
    let mut rows = Vec::new();
    let sized = SIZES.into_iter().filter(|(label, _)| gpu || !label.starts_with("gpu")).map(
        |(label, [h, w, c])| {
            let table = include_str!("../layers/sized.json").replace("SIZE", label);
            let values = [("H", h), ("W", w), ("C", c), ("P", h * w)];
            values.iter().fold(table, |table, (name, value)| {
                table.replace(&format!("{name:?}"), &value.to_string())
            })
        },
    );
    for table in TABLES.map(String::from).into_iter().chain(sized) {
        rows.extend(serde_json::from_str::<Vec<Json>>(
            &table.replace("\"N\"", &batch.to_string()),
        )?);
    }
    Ok(rows.into_iter().filter(|row| gpu || row["gpu_only"] != true).map(Layer).collect())
}

impl Layer {
    pub fn name(&self) -> &str {
        self.0["name"].as_str().expect("a layer has a name")
    }

    pub fn op(&self) -> String {
        Case::new(self.name()).op
    }

    /// Draws the inputs. They are large, so no layer keeps them.
    pub fn case(&self) -> Result<Case> {
        let mut case = Case::from_json(&self.0);
        let mut random = Random::new(0);
        for (name, recipe) in self.0["inputs"].as_object().context("a layer has inputs")? {
            let input =
                draw(recipe, &mut random).with_context(|| format!("{}, {name}", self.name()));
            case = case.with(name, input?);
        }
        Ok(case)
    }
}

fn draw(recipe: &Json, random: &mut Random) -> Result<Value> {
    let first = draw_narrow(recipe, random)?;
    let Some(wide) = recipe["as"].as_str() else { return Ok(first) };
    let second = draw_narrow(recipe, random)?;
    let complex = || CpuBackend.complex(first.float(), second.float());
    Ok(match wide {
        "f64" => CpuBackend.cast::<_, f64>(first.float()).into(),
        "i64" => CpuBackend.cast::<_, i64>(first.float()).into(),
        "c64" => complex()?.into(),
        _ => CpuBackend.cast::<_, Complex<f64>>(&complex()?).into(),
    })
}

fn draw_narrow(recipe: &Json, random: &mut Random) -> Result<Value> {
    let shape: Vec<usize> = from_value(recipe.get("shape").unwrap_or(recipe).clone())?;
    Ok(if let Some(range) = recipe.get("range") {
        let [low, high] = from_value(range.clone())?;
        random.uniform(&shape, low..high).into()
    } else if let Some(limit) = recipe.get("whole_below") {
        random.whole_numbers(&shape, from_value(limit.clone())?).into()
    } else if let Some(limit) = recipe.get("index_below") {
        random.indices(&shape, from_value(limit.clone())?).into()
    } else if let Some(side) = recipe.get("boxes_within") {
        random.boxes_within(shape[0], from_value(side.clone())?).into()
    } else if recipe["type"] == "u8" {
        random.bytes(&shape).into()
    } else if recipe["type"] == "bool" {
        random.mask(&shape).into()
    } else {
        random.tensor(&shape).into()
    })
}

/// The least that an operation must compute and move.
pub struct Work {
    /// Two for each product of a contraction. Zero for other operations.
    pub flops: f64,
    /// Read and written.
    pub bytes: f64,
}

impl Work {
    pub fn of(case: &Case, outputs: &[Value]) -> Self {
        let size = |value: &Value| value.bytes().len();
        let written: usize = outputs.iter().map(size).sum();
        let read = match case.op.as_str() {
            "embedding_lookup" | "embedding" | "slice" => written,
            "add_backward" => size(case.input("upstream")),
            _ => case.inputs.values().map(size).sum(),
        };
        Self {
            flops: 2.0 * multiply_adds(case, &outputs[0]) as f64,
            bytes: (read + written) as f64,
        }
    }
}

fn multiply_adds(case: &Case, output: &Value) -> usize {
    let positions = |value: &Value| value.shape().iter().rev().skip(1).product::<usize>();
    let positions_of = |name| positions(case.input(name));
    let len = |name| case.tensor(name).len();
    let output_len = output.shape().iter().product::<usize>();
    let separable = || len("depthwise_kernel") + len("pointwise_kernel");
    // Each weight is used once at each position, and once more for each gradient.
    match case.op.as_str() {
        "matmul_2d" => positions(output) * len("rhs"),
        "integer_matmul" => output_len * inner_dimension(case),
        "matmul_backward" => 2 * positions_of("upstream") * len("rhs"),
        "batched_matmul" => output_len * inner_dimension(case),
        "batched_matmul_backward" => 2 * len("upstream") * inner_dimension(case),
        "linear" | "linear_fused" | "deformable_conv2d_nhwc" => positions(output) * len("weight"),
        "linear_backward" => 2 * positions_of("upstream") * len("weight"),
        "conv"
        | "conv_fused"
        | "conv2d_nhwc"
        | "depthwise_conv"
        | "depthwise_conv2d_nhwc"
        | "deformable_conv" => positions(output) * len("kernel"),
        "conv2d_input_backward" | "conv_input_backward" | "depthwise_conv_input_backward" => {
            positions_of("upstream") * len("kernel")
        }
        "conv_weight_backward" | "depthwise_conv_weight_backward" => {
            positions_of("upstream") * output_len
        }
        "deformable_conv_backward" => 2 * positions_of("upstream") * len("kernel"),
        "separable_conv2d_nhwc" | "separable_conv" => positions(output) * separable(),
        "separable_conv_backward" => 2 * positions_of("upstream") * separable(),
        "transpose_conv2d_nhwc" | "conv_transpose" | "conv_transpose_fused" => {
            positions_of("input") * len("kernel")
        }
        "conv_transpose_input_backward" => positions(output) * len("kernel"),
        "conv_transpose_weight_backward" => positions_of("input") * output_len,
        "scaled_dot_product_attention" | "flash_attention" => {
            positions(output) * (len("key") + len("value"))
        }
        "attention" | "attention_with_logsumexp" => {
            scores(case) * multiply_adds_per_score(case, [1, 1])
        }
        // The scores are worked out again, and each of the two products has two gradients.
        "attention_backward" => scores(case) * multiply_adds_per_score(case, [3, 2]),
        _ => 0,
    }
}

/// The length of the axis that a batched product sums over.
fn inner_dimension(case: &Case) -> usize {
    let lhs = case.input("lhs").shape();
    let transposed = lhs.len() > 1 && case.optional("transpose_lhs") == Some(true);
    lhs[lhs.len() - 1 - usize::from(transposed)]
}

/// The pairs of a query and a key that it may see, in all heads.
fn scores(case: &Case) -> usize {
    let query = case.input("query").shape();
    let keys = case.input("key").shape()[2];
    let causal = case.optional::<String>("causal");
    let seen_by = |index: usize| match causal.as_deref() {
        Some("top_left") => keys.min(index + 1),
        Some(_) => (keys + index + 1).saturating_sub(query[2]),
        None => keys,
    };
    query[0] * query[1] * (0..query[2]).map(seen_by).sum::<usize>()
}

/// The products for one score, given how many run along a key and how many along a value.
fn multiply_adds_per_score(case: &Case, [keys, values]: [usize; 2]) -> usize {
    keys * case.input("key").shape()[3] + values * case.input("value").shape()[3]
}
