//! A few steps of one direction of a recurrent layer, written out: the body of the layer's loop.
//!
//! It takes the layer's inputs, with these replaced:
//!
//! | Input | Holds |
//! |---|---|
//! | 0 | The steps' inputs times their weights: `[steps, batch, gates × H]` |
//! | 1 | The direction's index, and 1 if it runs backwards |
//! | 4 | Each item's length, counted from the first of these steps: `[batch, 1]` |
//! | 5, 6 | The state, and an LSTM's memory: `[batch, H]` |
//!
//! It gives the steps' outputs, the state and the memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use crate::error::{Result, invalid, require};
use crate::operators::{Call, functions};
use crate::term::Term;

pub const ATTRIBUTES: &str =
    "activation_alpha activation_beta activations clip input_forget linear_before_reset";
/// The inputs that the layer gives on each turn.
pub const TURN_INPUTS: [usize; 5] = [0, 1, 4, 5, 6];

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// One direction's activations: each is a name, and the parameters that it takes.
struct Activations {
    functions: Vec<(String, Vec<f64>)>,
    clip: Option<f64>,
}

impl Activations {
    /// The lists of parameters serve the functions that take one, in order.
    fn of_each_direction(call: &Call, defaults: &[&str], directions: usize) -> Result<Vec<Self>> {
        let attributes = &call.attributes;
        let names: Vec<String> = match attributes.texts("activations")? {
            Some(names) => names.iter().map(|name| String::from_utf8_lossy(name).into()).collect(),
            None => defaults.repeat(directions).into_iter().map(Into::into).collect(),
        };
        require!(
            names.len() >= defaults.len() * directions,
            "it needs {} activations, not {names:?}",
            defaults.len() * directions
        );
        let mut alphas = attributes.floats("activation_alpha")?.unwrap_or_default().iter();
        let mut betas = attributes.floats("activation_beta")?.unwrap_or_default().iter();
        let mut functions = Vec::new();
        for name in names.into_iter().take(defaults.len() * directions) {
            let mut taken = Vec::new();
            functions::named(
                &name,
                call.terms.number(0.0, call.term(0).data_type()),
                &mut |parameter, default| {
                    taken.push(f64::from(
                        *if parameter == "alpha" { alphas.next() } else { betas.next() }
                            .unwrap_or(&default),
                    ));
                    Ok(taken[taken.len() - 1])
                },
            )?;
            functions.push((name, taken));
        }
        let clip = attributes.float("clip")?.map(|&clip| clip.into());
        Ok(functions
            .chunks(defaults.len())
            .map(|functions| Self { functions: functions.into(), clip })
            .collect())
    }

    fn unclipped<'a>(&self, index: usize, x: Term<'a>) -> Term<'a> {
        let (name, parameters) = &self.functions[index];
        let mut parameters = parameters.iter();
        x.compose(|_| {
            functions::named(name, x, &mut |_, default| {
                Ok(parameters.next().copied().unwrap_or(default.into()))
            })
        })
    }

    fn apply<'a>(&self, index: usize, x: Term<'a>) -> Term<'a> {
        self.unclipped(index, self.clip.map_or(x, |clip| x.clamp(-clip, clip)))
    }
}

/// The direction's index, and whether it runs backwards.
pub fn direction(call: &Call) -> Result<(usize, bool)> {
    match *call.input(1)?.read_longs()? {
        [index, is_backwards] => Ok((index as usize, is_backwards != 0)),
        _ => Err(invalid!("the direction is missing")),
    }
}

pub fn in_floats<'a>(call: &Call<'a>, cell: Cell) -> Result<Vec<Term<'a>>> {
    let weights = call.term(2).at(0, direction(call)?.0).swap_last();
    // Each is cut out once, so that all steps share one packed copy.
    let matrices = RefCell::new(HashMap::new());
    steps(call, cell, &|state, columns| {
        let matrix = || weights.narrow(1, columns.clone()).as_weights();
        state.matmul(*matrices.borrow_mut().entry(columns.clone()).or_insert_with(matrix))
    })
}

/// `recurrent` multiplies a state by a range of the columns of the direction's recurrence weights.
pub fn steps<'a>(
    call: &Call<'a>,
    cell: Cell,
    recurrent: &dyn Fn(Term<'a>, Range<usize>) -> Term<'a>,
) -> Result<Vec<Term<'a>>> {
    let (direction, is_backwards) = direction(call)?;
    let [directions, ..] = call.term(2).dims::<3>("recurrence weights of three axes")?;
    let [steps, _, width] = call.term(0).dims("[steps, batch, gates × H]")?;
    let hidden = width / cell.gates();
    let act = Activations::of_each_direction(call, cell.default_activations(), directions)?
        .swap_remove(direction);
    let resets_last = cell == Cell::Gru && call.attributes.flag("linear_before_reset", false)?;
    let is_coupled = cell == Cell::Lstm && call.attributes.flag("input_forget", false)?;
    let gate = |all: Term<'a>, index: usize| all.narrow(1, index * hidden..(index + 1) * hidden);

    let biases = call.optional_term(3).map_or_else(
        || call.terms.filled(&[2, width], 0.0, call.term(0).data_type()),
        |biases| biases.at(0, direction).reshape(&[2, width]),
    );
    let [input_bias, state_bias] = [0, 1].map(|index| biases.narrow(0, index..index + 1));
    let bias = if cell == Cell::Gru { input_bias } else { input_bias + state_bias };
    let inputs = call.term(0) + bias;
    let peepholes = call
        .optional_term(7)
        .map(|all| [0, 1, 2].map(|index| gate(all.narrow(0, direction..direction + 1), index)));
    let lens = call.optional_term(4);

    let mut state = call.term(5);
    let mut memory = call.term(6);
    let mut outputs = vec![state; steps];
    for turn in 0..steps {
        let step = if is_backwards { steps - 1 - turn } else { turn };
        let input = inputs.at(0, step);
        let (next, next_memory) = match cell {
            Cell::Plain => (act.apply(0, recurrent(state, 0..width) + input), memory),
            Cell::Gru => {
                let shared = if resets_last { width } else { 2 * hidden };
                let sums = recurrent(state, 0..shared) + state_bias.narrow(1, 0..shared);
                let [update, reset] =
                    [0, 1].map(|index| act.apply(0, gate(sums, index) + gate(input, index)));
                let recalled = if resets_last {
                    reset * gate(sums, 2)
                } else {
                    recurrent(reset * state, shared..width) + gate(state_bias, 2)
                };
                ((1.0 - update) * act.apply(1, recalled + gate(input, 2)) + update * state, memory)
            }
            Cell::Lstm => {
                let sums = recurrent(state, 0..width) + input;
                let opening = |index, memory: Term<'a>| {
                    act.apply(
                        0,
                        peepholes.map_or_else(
                            || gate(sums, index),
                            |all| gate(sums, index) + all[index] * memory,
                        ),
                    )
                };
                let admitted = opening(0, memory);
                let kept = if is_coupled { 1.0 - admitted } else { opening(2, memory) };
                let memory = kept * memory + admitted * act.apply(1, gate(sums, 3));
                (opening(1, memory) * act.unclipped(2, memory), memory)
            }
        };
        // Past its length, an item keeps its state and gives zeros.
        let is_running = lens.map(|lens| lens.greater(step as i64));
        outputs[step] = is_running.map_or(next, |is_running| is_running.select(next, 0.0));
        [state, memory] = [[next, state], [next_memory, memory]]
            .map(|[new, old]| is_running.map_or(new, |is_running| is_running.select(new, old)));
    }
    Ok(vec![call.terms.stack(&outputs, 0), state, memory])
}
