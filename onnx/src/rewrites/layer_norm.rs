//! `(x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon)`, then `× gamma`, then `+ beta`.

use samebits::Backend;

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Node, ValueId};
use crate::operators::{axes, fused_layer_norm};
use crate::scope::Scope;
use crate::term::Terms;

struct Norm {
    x: ValueId,
    axes: Vec<usize>,
    epsilon: f32,
    affine: [Option<ValueId>; 2],
}

/// The input and the ascending axes of a mean that keeps them.
fn match_mean(scope: &Scope, id: ValueId) -> Option<(ValueId, Vec<usize>)> {
    let [x] = scope.produced_by(id, "ReduceMean")?;
    let node = scope.producer(id)?;
    let numbers = match node.inputs.get(1).copied().flatten() {
        Some(input) => scope.get(input)?.read_longs().ok()?,
        None => node.attributes.reader().ints("axes").ok()??.to_vec(),
    };
    let mut axes = axes(&numbers, scope.get(x)?.rank()).ok()?;
    axes.sort_unstable();
    (!axes.is_empty() && scope.get(id)?.rank() == scope.get(x)?.rank()).then_some((x, axes))
}

fn match_centred(scope: &Scope, id: ValueId) -> Option<(ValueId, Vec<usize>)> {
    let [x, centre] = scope.produced_by(id, "Sub")?;
    match_mean(scope, centre).filter(|(input, _)| *input == x)
}

fn match_normalized(scope: &Scope, node: &Node) -> Option<Norm> {
    let [centred, deviation] = scope.operands(node, "Div")?;
    let (x, axes) = match_centred(scope, centred)?;
    let [sum] = scope.produced_by(deviation, "Sqrt")?;
    let (variance, epsilon) = scope.with_constant(scope.produced_by(sum, "Add")?)?;
    let (squares, variance_axes) = match_mean(scope, variance)?;
    let base = match scope.produced_by(squares, "Pow") {
        Some([base, power]) => (scope.number(power)? == 2.0).then_some(base)?,
        None => scope.produced_by(squares, "Mul").filter(|[a, b]| a == b)?[0],
    };
    let epsilon = Some(scope.number(epsilon)? as f32)
        .filter(|epsilon| (0.0..f32::INFINITY).contains(epsilon))?;
    (variance_axes == axes && match_centred(scope, base)? == (x, variance_axes)).then_some(Norm {
        x,
        axes,
        epsilon,
        affine: [None; 2],
    })
}

fn match_scaled(scope: &Scope, node: &Node) -> Option<Norm> {
    let (normal, gamma) = scope.with_constant(scope.operands(node, "Mul")?)?;
    Some(Norm { affine: [Some(gamma), None], ..match_normalized(scope, scope.producer(normal)?)? })
}

fn match_shifted(scope: &Scope, node: &Node) -> Option<Norm> {
    let (earlier, beta) = scope.with_constant(scope.operands(node, "Add")?)?;
    let norm = match_scaled(scope, scope.producer(earlier)?)?;
    Some(Norm { affine: [norm.affine[0], Some(beta)], ..norm })
}

pub fn rewrite(scope: &Scope, node: &Node, backend: &dyn Backend) -> Result<Option<Array>> {
    let Some(norm) =
        [match_normalized, match_scaled, match_shifted].iter().find_map(|find| find(scope, node))
    else {
        return Ok(None);
    };
    let terms = Terms::new(backend);
    let term = |id| Some(terms.of(scope.get(id)?));
    let affine = norm.affine.map(|id| term(id?));
    let Some(x) = term(norm.x) else { return Ok(None) };
    let result = fused_layer_norm(x, &norm.axes, affine, norm.epsilon);
    Ok(terms.finish(result.and_then(|result| result.map(|result| result.array()).transpose()))?.0)
}
