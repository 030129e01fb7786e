//! Generating WGSL for formulas and epilogues, by tracing.
//!
//! No operation is written a second time. Its one definition runs on `Traced` values, which record
//! each basic operation as a line of the shader.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;

use super::GpuMode;
use crate::plan::{
    Arithmetic, Definition, EpilogueOperand, EpilogueStep, EpilogueSteps, FormulaBody, Interleaved,
    Node, Op, Visitor, Word,
};

/// The value of line number `line`.
#[derive(Clone, Copy)]
struct Traced<'a> {
    lines: &'a RefCell<Vec<String>>,
    line: usize,
    /// The line with the same value before its optimisation barrier, which a further `fma` may use.
    before_barrier: usize,
    /// The value, if it is a finite constant. A comparison is on integers, and may know it.
    finite: Option<f32>,
}

impl fmt::Display for Traced<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.line)
    }
}

impl<'a> Traced<'a> {
    fn new(lines: &'a RefCell<Vec<String>>, expression: String) -> Self {
        let line = lines.borrow().len();
        lines.borrow_mut().push(format!("    let v{line} = {expression};\n"));
        Self { lines, line, before_barrier: line, finite: None }
    }

    /// The `general` comparison, or a shorter one if either side is a constant. `nudge` turns that
    /// constant into a strict bound.
    fn compare(self, other: Self, general: &str, nudge: fn(f32) -> f32) -> Self {
        let expression = match (self.finite, other.finite) {
            (_, Some(bound)) => format!("below({self}, {:#x}u)", nudge(bound).to_bits()),
            (Some(bound), _) => format!("below({other} ^ SIGN, {:#x}u)", nudge(-bound).to_bits()),
            (None, None) => format!("{general}({self}, {other})"),
        };
        Self::new(self.lines, expression)
    }
}

macro_rules! steps {
    ($($name:ident($($argument:ident: $type:ty),*) = $template:literal;)*) => {
        $(fn $name(self, $($argument: $type),*) -> Self {
            Self::new(self.lines, format!($template, self, $($argument),*))
        })*
    };
}

impl Arithmetic for Traced<'_> {
    type Mask = Self;

    /// Constants go behind a barrier, or the compiler would drop `x + 0` and rewrite `fma(x, 1,
    /// y)`.
    fn constant(self, bits: u32) -> Self {
        let finite = Some(f32::from_bits(bits)).filter(|value| value.is_finite());
        Self { finite, ..Self::new(self.lines, format!("second_opt_barrier({bits:#x}u)")) }
    }

    fn less(self, other: Self) -> Self {
        self.compare(other, "less", |bound| bound)
    }

    fn less_equal(self, other: Self) -> Self {
        self.compare(other, "less_equal", f32::next_up)
    }

    fn fma(self, b: Self, c: Self) -> Self {
        let [a, b, c] = [self, b, c].map(|value| value.before_barrier);
        let sum = Self::new(self.lines, format!("chain(v{a}, v{b}, v{c})"));
        Self { before_barrier: sum.line, ..Self::new(self.lines, format!("opt_barrier({sum})")) }
    }

    steps! {
        add(b: Self) = "add({}, {})";
        sub(b: Self) = "sub({}, {})";
        mul(b: Self) = "mul({}, {})";
        div(b: Self) = "div({}, {})";
        sqrt() = "square_root({})";
        maximum(b: Self) = "maximum({}, {})";
        minimum(b: Self) = "minimum({}, {})";
        equal(b: Self) = "equal({}, {})";
        select(mask: Self, b: Self) = "select({2}, {0}, {1})";
        and(b: Self) = "{} & {}";
        or(b: Self) = "{} | {}";
        xor(b: Self) = "{} ^ {}";
        shift_left(count: u32) = "{} << {}u";
        shift_right(count: u32) = "{} >> {}u";
        int_add(b: Self) = "{} + {}";
        int_sub(b: Self) = "{} - {}";
        int_mul(b: Self) = "{} * {}";
        int_less(b: Self) = "i32({}) < i32({})";
        int_equal(b: Self) = "{} == {}";
        to_float() = "to_float({})";
        to_int() = "to_int({})";
    }
}

/// `fn step_Name(a, b, c)`
fn step(op: Op) -> String {
    struct Body;

    impl Visitor for Body {
        type Output = String;

        fn visit<D: Definition>(self) -> String {
            let lines = RefCell::default();
            let result =
                D::apply(["a", "b", "c"].map(|name| Word(Traced::new(&lines, name.into()))));
            format!("{}    return {};", lines.borrow().concat(), result.0)
        }
    }

    format!("fn step_{op:?}(a: u32, b: u32, c: u32) -> u32 {{\n{}\n}}\n", op.visit(Body))
}

/// `fn name(a, b)`
pub fn binary(name: &str, op: Op) -> String {
    step(op) + &format!("fn {name}(a: u32, b: u32) -> u32 {{ return step_{op:?}(a, b, a); }}\n")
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
                    ["x", "y", "z", "w"].map(|lane| Traced::new(&lines, format!("{name}.{lane}"))),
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
            format!("{}{signature} {{ var x = a; {lanes} return x; }}\n", step(op))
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
    let mut text = format!("var<private> per_row: array<u32, {}>;\n", body.nodes.len());
    text += "var<private> last_term: u32;\n";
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
                identities.push(format!("return opt_barrier({}u);", reduction.identity()));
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
            text += &step(op);
        }
    }
    text += &format!(
        "fn result(position: u32) -> u32 {{ {} }}\n",
        value(body, body.nodes.len() - 1, last_term)
    );
    text += &for_each_reduction("term(reduction: u32, position: u32) -> u32", &terms, "return 0u;");
    text += &for_each_reduction("identity(reduction: u32) -> u32", &identities, "return 0u;");
    text += &for_each_reduction(
        "combine(reduction: u32, a: u32, b: u32) -> u32",
        &combinations,
        "return 0u;",
    );
    text + &for_each_reduction("set_row_values(reduction: u32, value: u32)", &row_updates, "")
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
        Node::Constant(at) => format!("p.constant_{at:02}"),
        Node::Apply(op, [a, b, c]) => format!("step_{op:?}(n{a}, n{b}, n{c})"),
        Node::Broadcast(argument) | Node::Reduce(_, argument) => format!("n{argument}"),
    }
}
