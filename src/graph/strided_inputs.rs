//! Running a compiled program on views of the caller's memory.

use std::sync::Arc;

use smallvec::SmallVec;

use super::placement::place;
use crate::error::Result;
use crate::plan::{
    Argument, Input, InputBuffer, Instruction, Location, Program, Reading, Replay, Strided,
};
use crate::tensor::Storage;

/// Calls `run` with each input's bytes. An input's `view` is left only where it is not dense, and
/// `in_place` holds of it. Other views are copied.
pub(super) fn with_located<R>(
    inputs: &[InputBuffer],
    in_place: impl Fn(Strided) -> bool,
    run: impl FnOnce(&[InputBuffer]) -> Result<R>,
) -> Result<R> {
    if inputs.iter().all(|input| input.view.is_none() && Reading::of(input.values).is_none()) {
        return run(inputs);
    }
    let readings: SmallVec<[_; 8]> = inputs.iter().map(|input| Reading::of(input.values)).collect();
    let mut copies: SmallVec<[Option<Arc<Storage>>; 8]> = inputs.iter().map(|_| None).collect();
    let mut located: SmallVec<[InputBuffer; 8]> = inputs.into();
    for ((input, reading), copy) in located.iter_mut().zip(&readings).zip(&mut copies) {
        (input.values, input.view) = match reading.as_ref().map(Reading::strided).or(input.view) {
            None => continue,
            Some(view) if view.is_dense() => (Input::Borrowed(view.bytes), None),
            Some(view) if in_place(view) => (Input::Borrowed(view.bytes), Some(view)),
            Some(view) => (Input::Stored(copy.insert(view.to_storage()?)), None),
        };
    }
    run(&located)
}

/// `program`, for [located](with_located) inputs. Each reader of a view follows its strides if it can,
/// and the others share one copy.
pub(super) fn reading_views(
    program: &Program,
    inputs: &[InputBuffer],
    executor: &dyn Replay,
) -> Result<Program> {
    let mut instructions = Vec::new();
    let mut add = |plan, inputs, location| {
        instructions.push(Instruction { plan, inputs, location, expiring: Vec::new() });
        Argument::Result(instructions.len() - 1)
    };
    let mut results: Vec<Argument> = Vec::new();
    let mut copies = vec![None; inputs.len()];
    for old in &program.instructions {
        let mut plan = old.plan.clone();
        let mut arguments = old.inputs.clone();
        for (number, argument) in arguments.iter_mut().enumerate() {
            match *argument {
                Argument::Result(earlier) => *argument = results[earlier].clone(),
                Argument::Input(index) => {
                    let Some(view) = inputs.get(index).and_then(|input| input.view) else {
                        continue;
                    };
                    if let Some(in_place) = plan.reading_through(number, view) {
                        plan = in_place;
                        continue;
                    }
                    let copy =
                        || add(view.copy_plan(), vec![Argument::Input(index)], Location::Arena(0));
                    *argument = copies[index].get_or_insert_with(copy).clone();
                }
                Argument::Constant(_) => {}
            }
        }
        let is_output = matches!(old.location, Location::Output(_));
        results.push(add(
            plan,
            arguments,
            if is_output { old.location } else { Location::Arena(0) },
        ));
    }
    let mut input_bytes = program.input_bytes.clone();
    input_bytes.iter_mut().zip(inputs).for_each(|(bytes, input)| *bytes = input.values.size());
    let arena_bytes = place(&mut instructions, executor)?;
    let (output_bytes, state) = (program.output_bytes.clone(), program.state.clone());
    let program = Program { instructions, input_bytes, output_bytes, arena_bytes, state };
    debug_assert_eq!(program.validate(), Ok(()));
    Ok(program)
}
