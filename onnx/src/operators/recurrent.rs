//! Recurrences, written out step by step: `RNN`, `GRU`, `LSTM` and `LinearAttention`.

use super::attention::{join_heads, split_heads};
use super::{Call, functions};
use crate::data_type::DataType::Int32;
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

pub const ATTRIBUTES: &str = "activation_alpha activation_beta activations clip direction hidden_size \
    input_forget layout linear_before_reset output_sequence";

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Plain,
    Gru,
    Lstm,
}

/// Multiplies rows by some of the gates' weights. Its arguments are the input that has the weights, the
/// direction, the rows, and the range of the result's columns.
pub type Projection<'a, 'p> =
    &'p dyn Fn(usize, usize, Term<'a>, std::ops::Range<usize>) -> Term<'a>;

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

pub fn in_floats<'a>(call: &Call<'a>, cell: Cell) -> Result<Vec<Term<'a>>> {
    let [_, _, hidden] = call.term(2).dims("recurrence weights of [directions, gates × H, H]")?;
    // Each is cut out once, so that all steps share one packed copy.
    let matrices = std::cell::RefCell::new(std::collections::HashMap::new());
    recur(call, cell, hidden, &|input, direction, rows, columns| {
        let matrix = || {
            call.term(input)
                .at(0, direction)
                .narrow(0, columns.clone())
                .swap_last()
                .contiguous()
                .map(|_, matrix| Ok(matrix.constant()))
        };
        let matrix = *matrices
            .borrow_mut()
            .entry((input, direction, columns.clone()))
            .or_insert_with(matrix);
        rows.matmul(matrix)
    })
}

pub fn recur<'a>(
    call: &Call<'a>,
    cell: Cell,
    hidden: usize,
    project: Projection<'a, '_>,
) -> Result<Vec<Term<'a>>> {
    let terms = call.terms;
    let attributes = &call.attributes;
    // It said only whether the first output is optional.
    attributes.have_no_effect(&["output_sequence"]);
    require!(
        attributes.count("hidden_size", Some(hidden))? == hidden,
        "`hidden_size` is not the weights' {hidden}"
    );
    let is_batch_first = attributes.flag("layout", false)?;
    let swapped = |term: Term<'a>| if is_batch_first { term.move_axis(0, 1) } else { term };
    let x = swapped(call.term(0));
    let [steps, batch, _] = x.dims("[steps, batch, features]")?;
    limits::UNROLLED.check(steps as u128)?;
    let backwards: &[bool] = attributes.choice(
        "direction",
        &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])],
    )?;
    require!(
        call.input(1)?.shape().first() == Some(&backwards.len()),
        "its weights are not for {} direction(s)",
        backwards.len()
    );
    let (gates, defaults): (usize, &[&str]) = match cell {
        Cell::Plain => (1, &["Tanh"]),
        Cell::Gru => (3, &["Sigmoid", "Tanh"]),
        Cell::Lstm => (4, &["Sigmoid", "Tanh", "Tanh"]),
    };
    let resets_last = cell == Cell::Gru && attributes.flag("linear_before_reset", false)?;
    let is_coupled = cell == Cell::Lstm && attributes.flag("input_forget", false)?;
    let lens = call.optional_term(4).map(|lens| lens.cast(Int32).reshape(&[batch, 1]));
    lens.inspect(|lens| {
        (lens.less(0) | lens.greater(steps as i64))
            .forbid(format!("a length is outside 0 to {steps}"))
    });
    let width = gates * hidden;
    let gate = |all: Term<'a>, index: usize| all.narrow(1, index * hidden..(index + 1) * hidden);

    let mut results = [Vec::new(), Vec::new(), Vec::new()];
    for (direction, act) in
        Activations::of_each_direction(call, defaults, backwards.len())?.iter().enumerate()
    {
        let zeros = |shape: &[usize]| terms.filled(shape, 0.0, x.data_type());
        let biases = call.optional_term(3).map_or_else(
            || zeros(&[2, width]),
            |biases| biases.at(0, direction).reshape(&[2, width]),
        );
        let [input_bias, state_bias] = [0, 1].map(|index| biases.narrow(0, index..index + 1));
        let bias = if cell == Cell::Gru { input_bias } else { input_bias + state_bias };
        let inputs = (project(1, direction, x, 0..width) + bias).contiguous();
        let initial = |index| {
            call.optional_term(index).map_or_else(
                || zeros(&[batch, hidden]),
                |all| swapped(all).at(0, direction).reshape(&[batch, hidden]),
            )
        };
        let mut state = initial(5);
        let mut memory = initial(6);
        let peepholes = call
            .optional_term(7)
            .map(|all| [0, 1, 2].map(|index| gate(all.narrow(0, direction..direction + 1), index)));
        let mut outputs = vec![state; steps];
        for turn in 0..steps {
            let step = if backwards[direction] { steps - 1 - turn } else { turn };
            let input = inputs.at(0, step);
            let recurrent =
                |state, columns: std::ops::Range<usize>| project(2, direction, state, columns);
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
                    (
                        (1.0 - update) * act.apply(1, recalled + gate(input, 2)) + update * state,
                        memory,
                    )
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
        results[0].push(if steps == 0 {
            zeros(&[0, batch, hidden])
        } else {
            terms.stack(&outputs, 0)
        });
        results[1].push(state);
        results[2].push(memory);
    }
    let outputs = terms.stack(&results[0], 1);
    let mut all = vec![
        if is_batch_first { outputs.move_axis(2, 0) } else { outputs },
        swapped(terms.stack(&results[1], 0)),
    ];
    all.extend((cell == Cell::Lstm).then(|| swapped(terms.stack(&results[2], 0))));
    Ok(all)
}

pub fn linear_attention<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let terms = call.terms;
    let attributes = &call.attributes;
    attributes.have_no_effect(&["chunk_size"]);
    let query_heads = attributes.count("q_num_heads", None)?;
    let key_heads = attributes.count("kv_num_heads", None)?;
    let heads = Some(attributes.count("v_num_heads", Some(0))?)
        .filter(|&heads| heads > 0)
        .unwrap_or(key_heads);
    let output_heads = query_heads.max(heads);
    let divide = [query_heads, key_heads, heads]
        .iter()
        .all(|&count| count > 0 && output_heads.is_multiple_of(count));
    require!(
        divide && heads.is_multiple_of(key_heads),
        "{query_heads} heads of queries, {key_heads} of keys and {heads} of values do not go together"
    );
    let rules = [
        ("gated_delta", [true, true]),
        ("linear", [false, false]),
        ("gated", [true, false]),
        ("delta", [false, true]),
    ];
    let [is_gated, is_delta] = attributes.choice("update_rule", &rules)?;
    let query = split_heads(call.term(0), query_heads).repeat_each(1, output_heads / query_heads);
    let key = split_heads(call.term(1), key_heads).repeat_each(1, heads / key_heads);
    let value = split_heads(call.term(2), heads);
    let [batch, _, steps, depth] = key.dims("[B, heads, T, D]")?;
    let [.., width] = value.dims::<4>("[B, heads, T, D]")?;
    let scale = Some(attributes.number("scale", 0.0)?)
        .filter(|&scale| scale != 0.0)
        .unwrap_or(1.0 / (depth as f64).sqrt());
    let decay = is_gated.then(|| split_heads(call.term(4), heads).exp());
    let rate = is_delta.then(|| call.term(5).transpose(&[0, 2, 1]).with_trailing(1));

    let mut state = call
        .optional_term(3)
        .unwrap_or_else(|| terms.filled(&[batch, heads, depth, width], 0.0, query.data_type()));
    let mut outputs = vec![terms.filled(&[batch, output_heads, 0, width], 0.0, query.data_type())];
    let mut states = vec![terms.filled(&[batch, 0, heads, depth, width], 0.0, state.data_type())];
    for step in 0..limits::UNROLLED.check(steps as u128)? {
        let row = |all: Term<'a>| all.narrow(2, step..step + 1);
        state = decay.map_or(state, |decay| state * row(decay).swap_last());
        let update = rate
            .map_or_else(|| row(value), |rate| row(rate) * (row(value) - row(key).matmul(state)));
        state = state + row(key).swap_last() * update;
        let queries = row(query).reshape(&[batch, heads, output_heads / heads, depth]);
        outputs.push((queries.matmul(state) * scale).reshape(&[batch, output_heads, 1, width]));
        states.extend(call.needs_output(2).then(|| state.unsqueeze(1)));
    }
    Ok(vec![join_heads(terms.concat(&outputs, 2)), state, terms.concat(&states, 1)])
}
