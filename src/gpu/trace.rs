//! Generating WGSL for formulas and epilogues, by tracing.
//!
//! No operation is written a second time. Its one definition runs on `Traced` values, which record
//! each basic operation as a line of the shader.

use std::cell::RefCell;
use std::collections::HashSet;

use super::GpuMode;
use super::traced::{Traced, literal};
use crate::plan::{
    self, Definition, EpilogueOperand, EpilogueStep, EpilogueSteps, FormulaBody, Interleaved, Node,
    Op, Pair, Visitor, Word,
};
use crate::tensor::Width;

/// `fn step_Name(a, b, c)`
fn step(op: Op, lane: Width) -> String {
    struct Body<const WIDE: bool>;

    impl<const WIDE: bool> Visitor for Body<WIDE> {
        type Output = String;

        fn visit<D: Definition>(self) -> String {
            if const { !D::OP.exists_at(if WIDE { Width::Bits64 } else { Width::Bits32 }) } {
                unreachable!("a valid formula has no {:?} on these lanes", D::OP)
            } else {
                let lines = RefCell::default();
                let arguments =
                    ["a", "b", "c"].map(|name| Word(Traced::<WIDE>::new(&lines, name.into())));
                let result = D::apply(arguments);
                format!("{}    return {};", lines.borrow().concat(), result.0)
            }
        }
    }

    let body = if lane.is_wide() { op.visit(Body::<true>) } else { op.visit(Body::<false>) };
    format!("fn step_{op:?}(a: Value, b: Value, c: Value) -> Value {{\n{body}\n}}\n")
}

/// `fn name(a, b)`
pub fn binary(name: &str, op: Op, lane: Width) -> String {
    let call =
        format!("fn {name}(a: Value, b: Value) -> Value {{ return step_{op:?}(a, b, a); }}\n");
    step(op, lane) + &call
}

/// `fn name(a, b)`, where the arguments and the result are `N` complex numbers.
fn complex_function<const WIDE: bool, const N: usize>(
    name: &str,
    function: impl for<'a> Fn(
        [Pair<Traced<'a, WIDE>>; N],
        [Pair<Traced<'a, WIDE>>; N],
    ) -> [Pair<Traced<'a, WIDE>>; N],
) -> String {
    let lines = RefCell::default();
    let part = |array: &str, index: usize| Word(Traced::new(&lines, format!("{array}[{index}]")));
    let [a, b] = ["a", "b"]
        .map(|array| std::array::from_fn(|at| [part(array, 2 * at), part(array, 2 * at + 1)]));
    let result: Vec<_> =
        function(a, b).as_flattened().iter().map(|part| part.0.to_string()).collect();
    let array = format!("array<Value, {}>", 2 * N);
    let body = format!("{}    return {array}({});", lines.borrow().concat(), result.join(", "));
    format!("fn {name}(a: {array}, b: {array}) -> {array} {{\n{body}\n}}\n")
}

pub fn complex_product(lane: Width) -> String {
    fn text<const WIDE: bool>() -> String {
        complex_function::<WIDE, 1>("complex_product", |[a], [b]| [plan::complex_product(a, b)])
    }
    if lane.is_wide() { text::<true>() } else { text::<false>() }
}

/// `fn twiddled(value, root)` and `fn butterfly(values, roots)`
pub fn butterfly(radix: usize, lane: Width) -> String {
    fn of_radix<const WIDE: bool, const R: usize>() -> String {
        complex_function::<WIDE, R>("butterfly", |values, roots| plan::butterfly(values, &roots))
    }
    fn text<const WIDE: bool>(radix: usize) -> String {
        complex_function::<WIDE, 1>("twiddled", |[value], [root]| [plan::twiddled(value, root)])
            + &match radix {
                2 => of_radix::<WIDE, 2>(),
                3 => of_radix::<WIDE, 3>(),
                4 => of_radix::<WIDE, 4>(),
                5 => of_radix::<WIDE, 5>(),
                _ => of_radix::<WIDE, 7>(),
            }
    }
    if lane.is_wide() { text::<true>(radix) } else { text::<false>(radix) }
}

/// `fn name(a0, a1, …)` of `N` words, which also reads `M` parameters that are numbered from `constants_00`.
fn with_constants<const N: usize, const M: usize>(
    name: &str,
    constants: &str,
    function: impl for<'a> Fn([Word<Traced<'a>>; N], [Word<Traced<'a>>; M]) -> Word<Traced<'a>>,
) -> String {
    let lines = RefCell::default();
    let word = |expression| Word(Traced::new(&lines, expression));
    let result = function(
        std::array::from_fn(|index| word(format!("a{index}"))),
        std::array::from_fn(|index| word(format!("p.{constants}_{index:02}"))),
    );
    let arguments: Vec<_> = (0..N).map(|index| format!("a{index}: u32")).collect();
    let body = lines.borrow().concat();
    format!("fn {name}({}) -> u32 {{\n{body}    return {};\n}}\n", arguments.join(", "), result.0)
}

pub fn requantized() -> String {
    with_constants("requantized", "of_codes", |words, constants| {
        plan::requantized(words, constants)
    })
}

#[expect(clippy::redundant_closure, reason = "the function itself would have one lifetime")]
pub fn added() -> String {
    with_constants("added", "of_sum", |codes, constants| plan::added(codes, constants))
}

/// `fn step4_Name(a, b, c)`: the step on each of four lanes.
fn step4(op: Op, mode: GpuMode) -> String {
    struct InterleavedBody;

    impl Visitor for InterleavedBody {
        type Output = String;

        fn visit<D: Definition>(self) -> String {
            let lines = RefCell::default();
            let lanes = |name: &str| {
                Interleaved(
                    ["x", "y", "z", "w"]
                        .map(|lane| Traced::<false>::new(&lines, format!("{name}.{lane}"))),
                )
            };
            let Interleaved([x, y, z, w]) = D::apply(["a", "b", "c"].map(lanes).map(Word)).0;
            format!("{}    return vec4({x}, {y}, {z}, {w});", lines.borrow().concat())
        }
    }

    let signature = format!("fn step4_{op:?}(a: vec4u, b: vec4u, c: vec4u) -> vec4u");
    match mode {
        GpuMode::Native => format!("{signature} {{\n{}\n}}\n", op.visit(InterleavedBody)),
        // A loop over the lanes compiles in a quarter of the time.
        GpuMode::Emulated => {
            let one_lane = format!("x[lane] = step_{op:?}(a[lane], b[lane], c[lane]);");
            let lanes = format!("for (var lane = 0u; lane < 4u; lane++) {{ {one_lane} }}");
            format!("{}{signature} {{ var x = a; {lanes} return x; }}\n", step(op, Width::Bits32))
        }
    }
}

/// `fn epilogue(channel, count, sums, residuals)`, which applies the steps to four sums, and
/// `fn residuals_at(address, count)`. The two are apart so that a tile can issue its loads early.
pub fn epilogue(steps: &EpilogueSteps, mode: GpuMode) -> String {
    let mut text = String::new();
    let mut written = HashSet::new();
    let mut body = String::from("    var x = sums;\n");
    for (index, &EpilogueStep { op, operands }) in steps.0.iter().enumerate() {
        if written.insert(op) {
            text += &step4(op, mode);
        }
        let [b, c] = [0, 1].map(|place| match operands[place] {
            EpilogueOperand::Constant(_) => {
                format!("vec4(p.epilogue_constant_{:02})", 2 * index + place)
            }
            EpilogueOperand::PerChannel(input) => {
                format!("epilogue_input_{input:02}4(channel, count)")
            }
            EpilogueOperand::PerElement(_) => "residuals".into(),
        });
        body += &format!("    x = step4_{op:?}(x, {b}, {c});\n");
    }
    let residuals = match steps.residual() {
        Some(input) => format!("epilogue_input_{input:02}4(address, count)"),
        None => "vec4(0u)".into(),
    };
    text +=
        &format!("fn residuals_at(address: u32, count: u32) -> vec4u {{ return {residuals}; }}\n");
    let signature = "fn epilogue(channel: u32, count: u32, sums: vec4u, residuals: vec4u) -> vec4u";
    text + &format!("{signature} {{\n{body}    return x;\n}}\n")
}

/// `result(position)`, and what `reduction.wgsl` and `rows.wgsl` need for each reduction. Operand
/// `i` is `input_i(operand_i(position))`. `result` takes the last reduction's term from
/// `last_term`.
pub fn formula(body: &FormulaBody) -> String {
    let mut text = format!("var<private> per_row: array<Value, {}>;\n", body.nodes.len());
    text += "var<private> last_term: Value;\n";
    let mut written = HashSet::new();
    let mut last_term = None;
    let mut terms = vec![];
    let mut identities = vec![];
    let mut combinations = vec![];
    let mut row_updates = vec![];
    for (index, node) in body.nodes.iter().enumerate() {
        let op = match *node {
            Node::Apply(op, _) => op,
            Node::Reduce(reduction, argument) => {
                terms.push(value(body, argument, None));
                last_term = Some(argument);
                let identity = literal(reduction.identity().at(body.lane), body.lane);
                identities.push(format!("return opt_barrier({identity});"));
                combinations.push(format!("return step_{:?}(a, b, a);", reduction.op()));
                row_updates.push(format!("per_row[{index}] = value;"));
                reduction.op()
            }
            _ => continue,
        };
        if let (Node::Apply(_, arguments), true, Some(row_update)) =
            (node, body.per_row[index], row_updates.last_mut())
        {
            let needs = lines(body, *arguments, None);
            *row_update +=
                &format!(" {{ {needs} per_row[{index}] = {}; }}", expression(body, index));
        }
        if written.insert(op) {
            text += &step(op, body.lane);
        }
    }
    text += &format!(
        "fn result(position: u32) -> Value {{ {} }}\n",
        value(body, body.nodes.len() - 1, last_term)
    );
    text += &for_each_reduction(
        "term(reduction: u32, position: u32) -> Value",
        &terms,
        "return Value();",
    );
    text +=
        &for_each_reduction("identity(reduction: u32) -> Value", &identities, "return Value();");
    text += &for_each_reduction(
        "combine(reduction: u32, a: Value, b: Value) -> Value",
        &combinations,
        "return Value();",
    );
    text + &for_each_reduction("set_row_values(reduction: u32, value: Value)", &row_updates, "")
}

fn for_each_reduction(signature: &str, bodies: &[String], otherwise: &str) -> String {
    let cases = bodies
        .iter()
        .enumerate()
        .map(|(reduction, body)| format!("    if reduction == {reduction}u {{ {body} }}\n"));
    format!("fn {signature} {{\n{}    {otherwise}\n}}\n", cases.collect::<String>())
}

/// Statements that return a node's value.
fn value(body: &FormulaBody, node: usize, last_term: Option<usize>) -> String {
    format!("{} return n{node};", lines(body, [node], last_term))
}

/// Statements that define `nodes`, and all that they need. Values of the row are known already.
fn lines(
    body: &FormulaBody,
    nodes: impl IntoIterator<Item = usize>,
    last_term: Option<usize>,
) -> String {
    let mut needed = vec![false; body.nodes.len()];
    nodes.into_iter().for_each(|node| needed[node] = true);
    for index in (0..needed.len()).rev() {
        if needed[index] && !body.per_row[index] && last_term != Some(index) {
            body.nodes[index].arguments().iter().for_each(|&argument| needed[argument] = true);
        }
    }
    let line = |index: usize| match body.per_row[index] {
        true => format!("let n{index} = per_row[{index}]; "),
        false if last_term == Some(index) => format!("let n{index} = last_term; "),
        false => format!("let n{index} = {}; ", expression(body, index)),
    };
    (0..needed.len()).filter(|&index| needed[index]).map(line).collect()
}

fn expression(body: &FormulaBody, index: usize) -> String {
    match body.nodes[index] {
        Node::Operand(at) => format!("input_{at:02}(operand_{at:02}(position))"),
        Node::Constant(at) if body.lane.is_wide() => {
            format!("vec2(p.constant_{at:02}, p.constant_high_{at:02})")
        }
        Node::Constant(at) => format!("p.constant_{at:02}"),
        Node::Apply(op, [a, b, c]) => format!("step_{op:?}(n{a}, n{b}, n{c})"),
        Node::Broadcast(argument) | Node::Reduce(_, argument) => format!("n{argument}"),
    }
}
