//! Finding the layers of a QDQ model that can be summed in integers.

use crate::array::Array;
use crate::data_type::DataType::{Float32, Int8, Uint8};
use crate::graph::{Graph, Node, Schedule, ValueId};
use crate::operators::{Codes, IntegerLayer, axis};
use crate::scope::Scope;

/// The most products of two bytes whose sum is sure to fit an `i32`.
const MOST_PRODUCTS: usize = i32::MAX as usize / (255 * 255);

/// The two `DequantizeLinear` nodes that feed `node`, if it is a convolution or a matmul.
pub fn dequantizers<'a>(graph: &'a Graph, node: &Node) -> Option<[&'a Node; 2]> {
    matches!(node.operator.name, "Conv" | "ConvTranspose" | "Gemm" | "MatMul").then_some(())?;
    let feeding = |index: usize| {
        let producer = &graph.nodes[graph.producers[(*node.inputs.get(index)?)?]?];
        producer.operator.name.ends_with("DequantizeLinear").then_some(producer)
    };
    Some([feeding(0)?, feeding(1)?])
}

/// The values that [`layer`] reads, which must outlive the folding of constants.
pub fn reads(schedule: &Schedule) -> impl Iterator<Item = ValueId> {
    let nodes = schedule.graph.nodes.iter().filter(|_| schedule.in_integers);
    nodes.filter_map(|node| dequantizers(&schedule.graph, node)).flatten().flat_map(Node::reads)
}

pub fn layer(schedule: &Schedule, scope: &Scope, node: &Node) -> Option<IntegerLayer> {
    let [data, weights] = dequantizers(scope.graph, node)?;
    let shape = scope.get((*weights.inputs.first()?)?)?.shape();
    (2..=5).contains(&shape.len()).then_some(())?;
    let output_axis = match node.operator.name {
        "Conv" => 0,
        "ConvTranspose" => 1,
        "Gemm" => usize::from(!node.attributes.reader().flag("transB", false).ok()?),
        _ => shape.len() - 1,
    };
    let products: usize = match node.operator.name {
        "MatMul" => shape[shape.len() - 2],
        _ => shape.iter().product::<usize>().checked_div(shape[output_axis])?,
    };
    (products <= MOST_PRODUCTS).then_some(())?;
    Some([codes(schedule, scope, data, None)?, codes(schedule, scope, weights, Some(output_axis))?])
}

/// What `node` dequantizes, if those are bytes with fixed scales that vary along `varying` at most.
fn codes(schedule: &Schedule, scope: &Scope, node: &Node, varying: Option<usize>) -> Option<Codes> {
    let input = |index: usize| *node.inputs.get(index)?;
    let fixed =
        |id: ValueId| scope.get(id).filter(|array| schedule.is_literal[id] && array.is_folded());
    let array = scope.get(input(0)?).filter(|array| !array.is_constant).or(fixed(input(0)?))?;
    let scales = fixed(input(1)?)?;
    let zero_points = match input(2) {
        Some(id) => {
            fixed(id).filter(|points| points.data_type == array.data_type)?.read_longs().ok()?
        }
        None => vec![0; scales.len()],
    };
    let attributes = node.attributes.reader();
    let along = attributes.int_or("axis", 1).and_then(|number| axis(number, array.rank())).ok();
    let is_float = |array: &Array| array.data_type == Float32;
    let suits = matches!(array.data_type, Int8 | Uint8)
        && is_float(scales)
        && is_float(scope.get(node.outputs[0]?)?)
        && zero_points.len() == scales.len()
        && (scales.len() == 1 || scales.rank() == 1 && along.is_some() && along == varying);
    let scales: Vec<_> =
        scales.read_doubles().ok()?.into_iter().map(|scale| scale as f32).collect();
    (suits && scales.iter().all(|&scale| scale.is_normal() && scale > 0.0)).then(|| Codes {
        array: array.clone(),
        scales,
        zero_points: zero_points.into_iter().map(|point| point as i32).collect(),
    })
}
