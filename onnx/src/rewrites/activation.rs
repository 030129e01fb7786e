//! GELU and SiLU. Exporters bracket them in many ways, so an expression is multiplied out, and then
//! its coefficients are compared.

use std::collections::BTreeMap;

use samebits::Activation;

use crate::array::Array;
use crate::graph::{Node, ValueId};
use crate::scope::Scope;

/// Bounds the search. No exporter's form of an activation has this many nodes.
const MAX_NODES: usize = 24;
/// Relative. It allows for constants written to five digits or more.
const TOLERANCE: f64 = 1e-5;

/// The coefficients, by the power of `x` and that of the gate.
type Polynomial = BTreeMap<(u32, u32), f64>;

struct Expansion<'a> {
    scope: &'a Scope<'a>,
    x: ValueId,
    /// The result of the one `Erf`, `Sigmoid` or `Tanh`. It is the polynomial's second variable.
    gate: Option<ValueId>,
    nodes: usize,
}

/// `None` if the product has a higher power than any of the activations has.
fn product(lhs: &Polynomial, rhs: &Polynomial) -> Option<Polynomial> {
    let mut result = Polynomial::new();
    for (&(lhs_x, lhs_gate), lhs_coefficient) in lhs {
        for (&(rhs_x, rhs_gate), rhs_coefficient) in rhs {
            let x_power = lhs_x + rhs_x;
            let gate_power = lhs_gate + rhs_gate;
            if x_power > 3 || gate_power > 1 {
                return None;
            }
            *result.entry((x_power, gate_power)).or_default() += lhs_coefficient * rhs_coefficient;
        }
    }
    Some(result)
}

impl<'a> Expansion<'a> {
    fn new(scope: &'a Scope<'a>, x: ValueId) -> Self {
        Self { scope, x, gate: None, nodes: 0 }
    }

    fn of_value(&mut self, id: ValueId) -> Option<Polynomial> {
        if id == self.x {
            return Some([((1, 0), 1.0)].into());
        }
        if let Some(number) = self.scope.number(id) {
            return Some([((0, 0), number)].into());
        }
        let node = self.scope.producer(id)?;
        match node.operator.name {
            "Erf" | "Sigmoid" | "Tanh" => {
                (*self.gate.get_or_insert(id) == id).then(|| [((0, 1), 1.0)].into())
            }
            _ => self.of_node(node),
        }
    }

    fn of_node(&mut self, node: &Node) -> Option<Polynomial> {
        self.nodes += 1;
        let [a, b] =
            self.scope.operands(node, node.operator.name).filter(|_| self.nodes <= MAX_NODES)?;
        match node.operator.name {
            "Add" => {
                let mut sum = self.of_value(a)?;
                self.of_value(b)?
                    .into_iter()
                    .for_each(|(powers, factor)| *sum.entry(powers).or_default() += factor);
                Some(sum)
            }
            "Mul" => product(&self.of_value(a)?, &self.of_value(b)?),
            "Div" => product(&self.of_value(a)?, &[((0, 0), 1.0 / self.scope.number(b)?)].into()),
            "Pow" => match (self.of_value(a)?, self.scope.number(b)?) {
                (base, 2.0) => product(&base, &base),
                (base, 3.0) => product(&product(&base, &base)?, &base),
                _ => None,
            },
            _ => None,
        }
    }
}

fn has_terms(found: &Polynomial, terms: &[((u32, u32), f64)]) -> bool {
    let agrees = |(powers, factor): &(_, f64)| {
        found.get(powers).is_some_and(|found| (found / factor - 1.0).abs() < TOLERANCE)
    };
    found.len() == terms.len() && terms.iter().all(agrees)
}

fn as_activation_of(scope: &Scope, node: &Node, x: ValueId) -> Option<Activation> {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
    const SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let mut expansion = Expansion::new(scope, x);
    let outer = expansion.of_node(node)?;
    let gate = scope.producer(expansion.gate?)?;
    let [argument] = scope.operands(gate, gate.operator.name)?;
    let inner = Expansion::new(scope, x).of_value(argument)?;
    let is_halved = has_terms(&outer, &[((1, 0), 0.5), ((1, 1), 0.5)]);
    match gate.operator.name {
        "Erf" if is_halved && has_terms(&inner, &[((1, 0), FRAC_1_SQRT_2)]) => {
            Some(Activation::GeluErf)
        }
        "Tanh"
            if is_halved && has_terms(&inner, &[((1, 0), SLOPE), ((3, 0), SLOPE * 0.044715)]) =>
        {
            Some(Activation::GeluTanh)
        }
        "Sigmoid" if argument == x && outer == [((1, 1), 1.0)].into() => Some(Activation::Silu),
        _ => None,
    }
}

/// The activation that `node` ends, and its input.
pub fn find<'a>(scope: &'a Scope, node: &Node) -> Option<(&'a Array, Activation)> {
    let outer: [ValueId; 2] = scope.operands(node, node.operator.name)?;
    let inner = outer
        .into_iter()
        .filter_map(|id| scope.produced_by::<2>(id, "Mul").or(scope.produced_by(id, "Div")));
    let mut candidates =
        outer.into_iter().chain(inner.flatten()).filter(|&id| !scope.is_constant(id));
    candidates.find_map(|x| Some((scope.get(x)?, as_activation_of(scope, node, x)?)))
}
