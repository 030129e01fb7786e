//! `RNN`, `GRU` and `LSTM`: one product for the inputs of all steps, and then a loop over the steps.
//!
//! The loop's body ([`cell`]) is compiled once for all lengths of sequence. Writing a sequence out would
//! cost many times its run for each new length.

pub mod cell;

use std::ops::Range;

pub use cell::Cell;

use super::Call;
use crate::array::{Array, Item};
use crate::data_type::DataType::Int32;
use crate::error::{Result, invalid, require};
use crate::term::Term;

pub const ATTRIBUTES: &str = "direction hidden_size layout output_sequence";
/// How many steps a turn of the loop may take, longest first. They share the cost of starting a pipeline.
const TURN_LENGTHS: [usize; 4] = [32, 8, 2, 1];

pub fn in_floats<'a>(call: &Call<'a>, cell: Cell) -> Result<Vec<Term<'a>>> {
    let [_, _, hidden] = call.term(2).dims("recurrence weights of [directions, gates × H, H]")?;
    let [directions, width, features] =
        call.term(1).dims("weights of [directions, gates × H, features]")?;
    let weights = call.term(1).move_axis(2, 0).reshape(&[features, directions * width]);
    layer(call, cell, hidden, &|x| x.matmul(weights.as_weights()))
}

fn turns(steps: usize) -> Vec<Range<usize>> {
    let mut turns = Vec::new();
    let mut start = 0;
    while let Some(len) = TURN_LENGTHS.into_iter().find(|len| start + len <= steps) {
        turns.push(start..start + len);
        start += len;
    }
    turns
}

/// `project` multiplies the input by the weights of all directions, side by side.
pub fn layer<'a>(
    call: &Call<'a>,
    cell: Cell,
    hidden: usize,
    project: &dyn Fn(Term<'a>) -> Term<'a>,
) -> Result<Vec<Term<'a>>> {
    let terms = call.terms;
    let attributes = &call.attributes;
    let body = call.body.ok_or_else(|| invalid!("its body is missing"))?;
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
    let backwards: &[bool] = attributes.choice(
        "direction",
        &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])],
    )?;
    for weights in [1, 2] {
        require!(
            call.input(weights)?.shape().first() == Some(&backwards.len()),
            "its weights are not for {} direction(s)",
            backwards.len()
        );
    }
    let lens = call.optional_term(4).map(|lens| lens.cast(Int32).reshape(&[batch, 1]));
    lens.inspect(|lens| {
        (lens.less(0) | lens.greater(steps as i64))
            .forbid(format!("a length is outside 0 to {steps}"))
    });
    let width = cell.gates() * hidden;
    let projected = project(x).reshape(&[steps, batch, backwards.len() * width]);
    let zeros = |shape: &[usize]| terms.filled(shape, 0.0, x.data_type());
    let item = |term: Term| term.array().map(Item::Tensor);

    let mut results = [Vec::new(), Vec::new(), Vec::new()];
    for (direction, &is_backwards) in backwards.iter().enumerate() {
        let which = Array::from_longs(&[2], vec![direction as i64, is_backwards.into()])?;
        let [mut state, mut memory] = [5, 6].map(|index| {
            call.optional_term(index).map_or_else(
                || zeros(&[batch, hidden]),
                |all| swapped(all).at(0, direction).reshape(&[batch, hidden]),
            )
        });
        let mut turns = turns(if batch * hidden == 0 { 0 } else { steps });
        let mut outputs = Vec::new();
        if is_backwards {
            turns.reverse();
        }
        for turn in turns {
            let columns = direction * width..(direction + 1) * width;
            let given = body.run(vec![
                item(projected.slice(&[(0, turn.clone(), 1), (2, columns, 1)]))?,
                Item::Tensor(which.clone()),
                lens.map_or(Ok(Item::Absent), |lens| item(lens - turn.start as i64))?,
                item(state)?,
                item(memory)?,
            ])?;
            let term = |index: usize| terms.attempt(|| given[index].tensor().cloned());
            outputs.push(term(0));
            state = term(1);
            memory = term(2);
        }
        if is_backwards {
            outputs.reverse();
        }
        results[0].push(match *outputs {
            [] => zeros(&[steps, batch, hidden]),
            _ => terms.concat(&outputs, 0),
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
