//! Writing formulas as WGSL.
//!
//! The steps are not written a second time. Their one definition is run on values that note each
//! basic operation as a line of the shader.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;

use super::GpuMode;
use crate::plan::{Arithmetic, Definition, Node, Op, Program, Several, Visitor, Word};

/// The value of line number `line`.
#[derive(Clone, Copy)]
struct Traced<'a> {
    lines: &'a RefCell<Vec<String>>,
    line: usize,
    /// The line with the same value before it was pinned, which is safe for a further `fma` to use.
    unpinned: usize,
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
        Self { lines, line, unpinned: line, finite: None }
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

    /// Hidden, or the compiler would drop `x + 0` and turn `fma(x, 1, y)` into something else.
    fn constant(self, bits: u32) -> Self {
        let finite = Some(f32::from_bits(bits)).filter(|value| value.is_finite());
        Self { finite, ..Self::new(self.lines, format!("veil({bits:#x}u)")) }
    }

    fn less(self, other: Self) -> Self {
        self.compare(other, "less", |bound| bound)
    }

    fn less_equal(self, other: Self) -> Self {
        self.compare(other, "less_equal", f32::next_up)
    }

    fn fma(self, b: Self, c: Self) -> Self {
        let [a, b, c] = [self, b, c].map(|value| value.unpinned);
        let sum = Self::new(self.lines, format!("chain(v{a}, v{b}, v{c})"));
        Self { unpinned: sum.line, ..Self::new(self.lines, format!("pin({sum})")) }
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

/// `fn activate(x)` for four values, with the parameters `p.activation_00` and `p.activation_01`.
pub fn activation(op: Option<Op>, mode: GpuMode) -> String {
    struct InTurn;

    impl Visitor for InTurn {
        type Output = String;

        fn visit<D: Definition>(self) -> String {
            let lines = RefCell::default();
            let named = |name: &str| Traced::new(&lines, name.into());
            let [b, c] = PARAMETERS.map(|name| Several([named(name); 4]));
            let a = Several(["x.x", "x.y", "x.z", "x.w"].map(named));
            let [x, y, z, w] = D::apply([a, b, c].map(Word)).0.0;
            format!("{}    return vec4({x}, {y}, {z}, {w});", lines.borrow().concat())
        }
    }

    const PARAMETERS: [&str; 2] = ["p.activation_00", "p.activation_01"];
    let (before, body) = match (op, mode) {
        (None, _) => (String::new(), "return x;".into()),
        (Some(op), GpuMode::Native) => (String::new(), op.visit(InTurn)),
        // One copy compiles in a quarter of the time.
        (Some(op), GpuMode::Emulated) => {
            let call = format!("step_{op:?}(x[lane], {})", PARAMETERS.join(", "));
            let each = format!("for (var lane = 0u; lane < 4u; lane++) {{ y[lane] = {call}; }}");
            (step(op), format!("var y = x; {each} return y;"))
        }
    };
    format!("{before}fn activate(x: vec4u) -> vec4u {{\n{body}\n}}\n")
}

/// `result(position)`, and what `fold.wgsl` and `rows.wgsl` need for each fold. Operand `i` is
/// `input_i(operand_i(position))`. `result` takes the last fold's term from `last_term`.
pub fn formula(program: &Program) -> String {
    let mut text = format!("var<private> per_row: array<u32, {}>;\n", program.nodes.len());
    text += "var<private> last_term: u32;\n";
    let (mut written, mut last_term) = (HashSet::new(), None);
    let (mut terms, mut identities, mut combinations, mut lessons) =
        (vec![], vec![], vec![], vec![]);
    for (index, node) in program.nodes.iter().enumerate() {
        let op = match *node {
            Node::Apply(op, _) => op,
            Node::Fold(fold, argument) => {
                terms.push(value(program, argument, None));
                last_term = Some(argument);
                identities.push(format!("return pin({}u);", fold.identity()));
                combinations.push(format!("return step_{:?}(a, b, a);", fold.op()));
                lessons.push(format!("per_row[{index}] = value;"));
                fold.op()
            }
            _ => continue,
        };
        if let (Node::Apply(_, arguments), true, Some(lesson)) =
            (node, program.per_row[index], lessons.last_mut())
        {
            let needs = lines(program, *arguments, None);
            *lesson +=
                &format!(" {{ {needs} per_row[{index}] = {}; }}", expression(program, index));
        }
        if written.insert(op) {
            text += &step(op);
        }
    }
    text += &format!(
        "fn result(position: u32) -> u32 {{ {} }}\n",
        value(program, program.nodes.len() - 1, last_term)
    );
    text += &for_each_fold("term(fold: u32, position: u32) -> u32", &terms, "return 0u;");
    text += &for_each_fold("identity(fold: u32) -> u32", &identities, "return 0u;");
    text +=
        &for_each_fold("combine(fold: u32, a: u32, b: u32) -> u32", &combinations, "return 0u;");
    text + &for_each_fold("learn(fold: u32, value: u32)", &lessons, "")
}

fn for_each_fold(signature: &str, bodies: &[String], otherwise: &str) -> String {
    let cases = bodies
        .iter()
        .enumerate()
        .map(|(fold, body)| format!("    if fold == {fold}u {{ {body} }}\n"));
    format!("fn {signature} {{\n{}    {otherwise}\n}}\n", cases.collect::<String>())
}

/// Statements that return a node's value.
fn value(program: &Program, node: usize, last_term: Option<usize>) -> String {
    format!("{} return n{node};", lines(program, [node], last_term))
}

/// Statements that define `nodes`, and all that they need. Values of the row are known already.
fn lines(
    program: &Program,
    nodes: impl IntoIterator<Item = usize>,
    last_term: Option<usize>,
) -> String {
    let mut needed = vec![false; program.nodes.len()];
    nodes.into_iter().for_each(|node| needed[node] = true);
    for index in (0..needed.len()).rev() {
        if needed[index] && !program.per_row[index] && last_term != Some(index) {
            program.nodes[index].arguments().iter().for_each(|&argument| needed[argument] = true);
        }
    }
    let line = |index: usize| match program.per_row[index] {
        true => format!("let n{index} = per_row[{index}]; "),
        false if last_term == Some(index) => format!("let n{index} = last_term; "),
        false => format!("let n{index} = {}; ", expression(program, index)),
    };
    (0..needed.len()).filter(|&index| needed[index]).map(line).collect()
}

fn expression(program: &Program, index: usize) -> String {
    match program.nodes[index] {
        Node::Operand(at) => format!("input_{at:02}(operand_{at:02}(position))"),
        Node::Constant(at) => format!("p.constant_{at:02}"),
        Node::Apply(op, [a, b, c]) => format!("step_{op:?}(n{a}, n{b}, n{c})"),
        Node::Spread(argument) | Node::Fold(_, argument) => format!("n{argument}"),
    }
}
