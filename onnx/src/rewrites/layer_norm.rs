//! `(x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon)`, then `× gamma`, then `+ beta`.

use samebits::Backend;

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Id, Node};
use crate::operators::{axes, layer_norm_over};
use crate::scope::Scope;

struct Norm {
    x: Id,
    axes: Vec<usize>,
    epsilon: f32,
    affine: [Option<Id>; 2],
}

/// The input and the ascending axes of a mean that keeps them.
fn mean(scope: &Scope, id: Id) -> Option<(Id, Vec<usize>)> {
    let ([x], node) = (scope.made_by(id, "ReduceMean")?, scope.maker(id)?);
    let numbers = match node.inputs.get(1).copied().flatten() {
        Some(input) => scope.get(input).read_longs().ok()?,
        None => node.attributes.ints("axes").ok()??.to_vec(),
    };
    let mut axes = axes(&numbers, scope.get(x).rank()).ok()?;
    axes.sort_unstable();
    (!axes.is_empty() && scope.get(id).rank() == scope.get(x).rank()).then_some((x, axes))
}

fn centred(scope: &Scope, id: Id) -> Option<(Id, Vec<usize>)> {
    let [x, centre] = scope.made_by(id, "Sub")?;
    mean(scope, centre).filter(|(input, _)| *input == x)
}

fn bare(scope: &Scope, node: &Node) -> Option<Norm> {
    let [distance, spread] = scope.operands(node, "Div")?;
    let (x, axes) = centred(scope, distance)?;
    let [sum] = scope.made_by(spread, "Sqrt")?;
    let (variance, epsilon) = scope.with_constant(scope.made_by(sum, "Add")?)?;
    let (squares, over) = mean(scope, variance)?;
    let base = match scope.made_by(squares, "Pow") {
        Some([base, power]) => (scope.number(power)? == 2.0).then_some(base)?,
        None => scope.made_by(squares, "Mul").filter(|[a, b]| a == b)?[0],
    };
    let epsilon = Some(scope.number(epsilon)? as f32)
        .filter(|epsilon| (0.0..f32::INFINITY).contains(epsilon))?;
    (over == axes && centred(scope, base)? == (x, over)).then_some(Norm {
        x,
        axes,
        epsilon,
        affine: [None; 2],
    })
}

fn scaled(scope: &Scope, node: &Node) -> Option<Norm> {
    let (normal, gamma) = scope.with_constant(scope.operands(node, "Mul")?)?;
    Some(Norm { affine: [Some(gamma), None], ..bare(scope, scope.maker(normal)?)? })
}

fn shifted(scope: &Scope, node: &Node) -> Option<Norm> {
    let (earlier, beta) = scope.with_constant(scope.operands(node, "Add")?)?;
    let norm = scaled(scope, scope.maker(earlier)?)?;
    Some(Norm { affine: [norm.affine[0], Some(beta)], ..norm })
}

pub fn rewrite(scope: &Scope, node: &Node, backend: &dyn Backend) -> Result<Option<Array>> {
    let Some(norm) = [bare, scaled, shifted].iter().find_map(|find| find(scope, node)) else {
        return Ok(None);
    };
    let affine = norm.affine.map(|id| id.map(|id| scope.get(id)));
    layer_norm_over(backend, scope.get(norm.x), &norm.axes, affine, norm.epsilon)
}
