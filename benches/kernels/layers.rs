//! The tables in `benches/layers/`, and the work that each of their rows stands for.
//!
//! A row has a `name` (`operation/label`), `options` as in the golden cases, and `inputs`. An input
//! is a shape, filled between -1 and 1, or an object with a `shape` and one of `"range": [low,
//! high]`, `"whole_below": limit` (f32), `"index_below": limit` (i32), `"boxes_within": side` and
//! `"type": "u8"`. `"N"` stands for the batch size. A row with `"gpu_only": true` would take a CPU
//! too long.

use anyhow::{Context, Result};
use serde_json::{Value as Json, from_value};

use crate::table::{Case, Random, Value};

/// Built in, so that the program also runs where the sources are not.
const TABLES: [&str; 3] = [
    include_str!("../layers/inference.json"),
    include_str!("../layers/spatial.json"),
    include_str!("../layers/dense.json"),
];

pub struct Layer(Json);

pub fn all(batch: usize, gpu: bool) -> Result<Vec<Layer>> {
    let mut rows = Vec::new();
    for table in TABLES {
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
        let (mut case, mut random) = (Case::from_json(&self.0), Random::new(0));
        for (name, recipe) in self.0["inputs"].as_object().context("a layer has inputs")? {
            let input =
                draw(recipe, &mut random).with_context(|| format!("{}, {name}", self.name()));
            case = case.with(name, input?);
        }
        Ok(case)
    }
}

fn draw(recipe: &Json, random: &mut Random) -> Result<Value> {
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
            "embedding_lookup" => written,
            "add_backward" => size(case.input("upstream")),
            _ => case.inputs.values().map(size).sum(),
        };
        Self { flops: 2.0 * products(case, &outputs[0]) as f64, bytes: (read + written) as f64 }
    }
}

fn products(case: &Case, output: &Value) -> usize {
    let positions = |value: &Value| value.shape().iter().rev().skip(1).product::<usize>();
    let positions_of = |name| positions(case.input(name));
    let len = |name| case.tensor(name).len();
    // Each weight is used once at each position.
    match case.op.as_str() {
        "matmul_2d" => positions(output) * len("rhs"),
        "matmul_backward" => 2 * positions_of("upstream") * len("rhs"),
        "linear" | "linear_fused" | "deformable_conv2d_nhwc" => positions(output) * len("weight"),
        "conv" | "conv_fused" => positions(output) * len("kernel"),
        "separable_conv2d_nhwc" => {
            positions(output) * (len("depthwise_kernel") + len("pointwise_kernel"))
        }
        "transpose_conv2d_nhwc" => positions_of("input") * len("kernel"),
        "conv2d_input_backward" => positions_of("upstream") * len("kernel"),
        "scaled_dot_product_attention" | "flash_attention" => {
            positions(output) * (len("key") + len("value"))
        }
        _ => 0,
    }
}
