//! What an operator is. `table.rs` lists them, and the other files lower them to calls on a backend.

mod arithmetic;
mod attention;
mod call;
mod cast;
mod constants;
mod control;
mod conv;
mod detection;
mod einsum;
mod functions;
mod grid;
mod host;
mod indexing;
mod integer;
mod linear_attention;
mod loss;
mod matmul;
mod microsoft;
mod movement;
mod norm;
mod pool;
mod quantized;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sequences;
mod shapes;
mod signal;
mod table;
mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use attention::{by_strips, wants_strips};
pub use call::{Body, Call, Rows, axes, axis};
pub use integer::{Codes, IntegerLayer};
pub use norm::fused_layer_norm;
pub use recurrent::cell::TURN_INPUTS;
pub use table::{BRANCH, OUTPUT};

use crate::array::Item;
use crate::attributes::Attributes;
use crate::error::Result;
use crate::term::Term;

pub struct Operator {
    pub name: &'static str,
    pub max_inputs: usize,
    /// The names of the attributes that it accepts in any opset, separated by spaces.
    pub attributes: &'static str,
    /// The inputs whose values the host must know.
    pub host_inputs: &'static [usize],
    /// The inputs of which only the shape or the type matters.
    pub shape_only_inputs: &'static [usize],
    /// Whether a node with these attributes reads data on the host, and so cannot be recorded.
    pub is_eager: fn(&Attributes) -> bool,
    /// Whether each result depends on the inputs at its own position alone.
    pub is_elementwise: bool,
    /// Whether an input may be a sequence or an empty optional.
    pub takes_containers: bool,
    /// For a recurrent layer, the one operator of its loop's body, which takes some of its attributes.
    pub steps: Option<&'static Operator>,
    lowering: Lowering,
}

type OneTensor = for<'a> fn(&Call<'a>) -> Result<Term<'a>>;
type Tensors = for<'a> fn(&Call<'a>) -> Result<Vec<Term<'a>>>;

enum Lowering {
    One(OneTensor),
    Several(Tensors),
    Item(fn(&Call) -> Result<Item>),
    Items(fn(&Call) -> Result<Vec<Item>>),
}

const fn one(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static str,
    lower: OneTensor,
) -> Operator {
    Operator::new(name, max_inputs, attributes, Lowering::One(lower))
}

const fn several(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static str,
    lower: Tensors,
) -> Operator {
    Operator::new(name, max_inputs, attributes, Lowering::Several(lower))
}

const fn item(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static str,
    lower: fn(&Call) -> Result<Item>,
) -> Operator {
    Operator::new(name, max_inputs, attributes, Lowering::Item(lower))
}

const fn items(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static str,
    lower: fn(&Call) -> Result<Vec<Item>>,
) -> Operator {
    Operator::new(name, max_inputs, attributes, Lowering::Items(lower))
}

impl Operator {
    const fn new(
        name: &'static str,
        max_inputs: usize,
        attributes: &'static str,
        lowering: Lowering,
    ) -> Self {
        Self {
            name,
            max_inputs,
            attributes,
            host_inputs: &[],
            shape_only_inputs: &[],
            is_eager: |_| false,
            is_elementwise: false,
            takes_containers: matches!(lowering, Lowering::Item(_) | Lowering::Items(_)),
            steps: None,
            lowering,
        }
    }

    const fn host_inputs(self, host_inputs: &'static [usize]) -> Self {
        Self { host_inputs, ..self }
    }

    const fn shape_only_inputs(self, shape_only_inputs: &'static [usize]) -> Self {
        Self { shape_only_inputs, ..self }
    }

    const fn elementwise(self) -> Self {
        Self { is_elementwise: true, ..self }
    }

    const fn eager(self) -> Self {
        self.eager_if(|_| true)
    }

    const fn eager_if(self, is_eager: fn(&Attributes) -> bool) -> Self {
        Self { is_eager, ..self }
    }

    const fn looping_over(self, steps: &'static Operator) -> Self {
        Self { steps: Some(steps), ..self.eager() }
    }

    pub fn accepts(&self, attribute: &str) -> bool {
        self.attributes.split(' ').any(|known| known == attribute)
    }

    /// Whether it is one of those with which exporters start an attention mask.
    pub fn starts_mask(&self) -> bool {
        matches!(
            self.name,
            "ConstantOfShape"
                | "Equal"
                | "Expand"
                | "Greater"
                | "GreaterOrEqual"
                | "Less"
                | "LessOrEqual"
        )
    }

    /// Whether some rows of its result can be had from those rows of its inputs.
    pub fn is_row_wise(&self) -> bool {
        self.is_elementwise
            || self.starts_mask()
            || matches!(self.name, "Slice" | "Squeeze" | "Trilu" | "Unsqueeze")
    }

    /// The order in which its kernel reads input `index`, if that is a weight and not in the model's order.
    pub fn weight_order(
        &self,
        index: usize,
        attributes: &Attributes,
        rank: usize,
    ) -> Option<Vec<usize>> {
        match (self.name.trim_start_matches("com.microsoft.Fused"), index, rank) {
            ("Conv" | "DeformConv", 1, 2..) => Some(conv::kernel_order(rank)),
            ("ConvTranspose", 1, 2..) => Some((2..rank).chain([0, 1]).collect()),
            ("Gemm", 1, 2) => attributes.flag("transB", false).ok()?.then(|| vec![1, 0]),
            ("GRU" | "LSTM" | "RNN", 1, 3) => Some(vec![2, 0, 1]),
            ("GRU" | "LSTM" | "RNN", 2, 3) => Some(vec![0, 2, 1]),
            _ => None,
        }
    }

    pub fn is_random(&self) -> bool {
        self.name.starts_with("Random")
            || matches!(self.name, "Bernoulli" | "Dropout" | "Multinomial")
    }

    pub fn lower(&self, call: &Call) -> Result<Vec<Item>> {
        let item = |term: Term| term.array().map(Item::Tensor);
        match self.lowering {
            Lowering::One(lower) => Ok(vec![item(lower(call)?)?]),
            Lowering::Several(lower) => lower(call)?.into_iter().map(item).collect(),
            Lowering::Item(lower) => Ok(vec![lower(call)?]),
            Lowering::Items(lower) => lower(call),
        }
    }
}

/// By its name, which outside the standard domain starts with that of its own.
pub fn find(name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<HashMap<&str, &Operator>> = LazyLock::new(|| {
        table::OPERATORS.iter().map(|operator| (operator.name, operator)).collect()
    });
    BY_NAME.get(name).copied()
}
