//! Control flow. The importer inlines the branches of `If`, and the host turns each loop.

use super::sequences::sequence;
use super::{Body, Call, axis};
use crate::array::{Array, Item};
use crate::data_type::DataType::{Bool, Float32, Int64};
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::signature::Dimension;
use crate::term::Term;

pub const SCAN_ATTRIBUTES: &str = "body directions num_scan_inputs scan_input_axes \
    scan_input_directions scan_output_axes scan_output_directions";

fn is_true(flag: &Array) -> Result<bool> {
    require!(flag.len() == 1, "a condition must be one value, not of shape {:?}", flag.shape());
    Ok(flag.read_longs()?[0] != 0)
}

/// Whether the condition is the attribute `when`.
pub fn branch(call: &Call) -> Result<Item> {
    Ok(Item::Tensor(Array::integer(
        (is_true(call.input(0)?)? == call.attributes.flag("when", true)?).into(),
        Bool,
    )))
}

/// One output of an `If`: its inputs are the condition, and each branch's result.
pub fn merge(call: &Call) -> Result<Item> {
    call.item(if is_true(call.input(0)?)? { 1 } else { 2 }).cloned()
}

fn body<'a>(call: &Call<'a>) -> Result<&'a dyn Body> {
    // The importer has read it.
    call.attributes.have_no_effect(&["body"]);
    call.body.ok_or_else(|| invalid!("a loop cannot be recorded"))
}

fn items(call: &Call, indices: std::ops::Range<usize>) -> Result<Vec<Item>> {
    indices.map(|index| call.item(index).cloned()).collect()
}

/// What a body gives in each turn, from its output `first` on.
struct Collected {
    first: usize,
    lists: Vec<Vec<Array>>,
}

impl Collected {
    fn new(body: &dyn Body, first: usize) -> Result<Self> {
        let count = body.outputs().len();
        require!(first <= count, "its body has {count} outputs, and needs at least {first}");
        Ok(Self { first, lists: vec![Vec::new(); count - first] })
    }

    /// Takes its share of a turn's `outputs`.
    fn add(&mut self, outputs: &mut Vec<Item>) -> Result<()> {
        for (list, item) in self.lists.iter_mut().zip(outputs.drain(self.first..)) {
            limits::ENTRIES.check(list.len() as u128 + 1)?;
            list.push(item.tensor()?.clone());
        }
        Ok(())
    }

    /// Each list along a new first axis. With no turn, the other axes are as the body declares them.
    fn stacked<'a>(&self, call: &Call<'a>, body: &dyn Body) -> Vec<Term<'a>> {
        let stack = |(list, declared): (&Vec<Array>, &Option<crate::Signature>)| {
            if !list.is_empty() {
                return call
                    .terms
                    .stack(&list.iter().map(|array| call.terms.of(array)).collect::<Vec<_>>(), 0);
            }
            let axes = declared.iter().flat_map(|declared| declared.shape.iter().flatten());
            let lens = axes.map(|axis| if let Dimension::Fixed(len) = axis { *len } else { 0 });
            call.terms.filled(
                &[0].into_iter().chain(lens).collect::<Vec<_>>(),
                0.0,
                declared.as_ref().map_or(Float32, |declared| declared.data_type),
            )
        };
        self.lists.iter().zip(&body.outputs()[self.first..]).map(stack).collect()
    }
}

fn with_terms(items: Vec<Item>, terms: Vec<Term>) -> Result<Vec<Item>> {
    items
        .into_iter()
        .map(Ok)
        .chain(terms.into_iter().map(|term| term.array().map(Item::Tensor)))
        .collect()
}

pub fn repeat(call: &Call) -> Result<Vec<Item>> {
    let body = body(call)?;
    let turns = call.long(0)?.unwrap_or(i64::MAX);
    // The condition, and then the values that are carried from turn to turn.
    let mut state =
        vec![call.item(1).cloned().unwrap_or_else(|_| Item::Tensor(Array::integer(1, Bool)))];
    state.extend(items(call, 2..call.inputs.len())?);
    let mut collected = Collected::new(body, state.len())?;
    for turn in 0..turns {
        if !is_true(state[0].tensor()?)? {
            break;
        }
        state.insert(0, Item::Tensor(Array::integer(turn, Int64)));
        state = body.run(state)?;
        collected.add(&mut state)?;
    }
    with_terms(state.split_off(1), collected.stacked(call, body))
}

/// A list with an entry for each of `count` scanned values, zeros by default.
fn for_each(call: &Call, name: &str, count: usize) -> Result<Vec<i64>> {
    let numbers = call.attributes.ints(name)?.map_or(vec![0; count], <[_]>::to_vec);
    require!(numbers.len() == count, "`{name}` needs {count} numbers, not {numbers:?}");
    Ok(numbers)
}

/// Scans `sources` along their first axes. Returns the last state, and the stacked outputs.
fn scanned<'a>(
    call: &Call<'a>,
    mut state: Vec<Item>,
    sources: &[Term<'a>],
    directions: &[i64],
) -> Result<(Vec<Item>, Vec<Term<'a>>)> {
    let body = body(call)?;
    let sources: Vec<_> =
        sources.iter().map(|source| source.contiguous().array()).collect::<Result<_>>()?;
    let lens: Vec<_> =
        sources.iter().map(|source| source.shape().first().copied().unwrap_or(0)).collect();
    require!(lens.iter().all(|&len| len == lens[0]), "its inputs have the lengths {lens:?}");
    let mut collected = Collected::new(body, state.len())?;
    for turn in 0..lens[0] {
        // A turn has terms of its own, so that its slices are freed after it.
        let terms = crate::term::Terms::new(call.backend);
        let entry = |(source, &direction): (&Array, &i64)| {
            terms.of(source).at(0, if direction == 0 { turn } else { lens[0] - 1 - turn }).array()
        };
        let entries: Vec<_> = terms.finish(sources.iter().zip(directions).map(entry).collect())?.0;
        state.extend(entries.into_iter().map(Item::Tensor));
        state = body.run(state)?;
        collected.add(&mut state)?;
    }
    Ok((state, collected.stacked(call, body)))
}

pub fn scan(call: &Call) -> Result<Vec<Item>> {
    let count = call.attributes.count("num_scan_inputs", None)?;
    let first = usize::from(call.opset < 9);
    require!(
        count > 0 && count <= call.inputs.len().saturating_sub(first),
        "it cannot scan {count} of its inputs"
    );
    let states = first..call.inputs.len() - count;
    if call.opset < 9 {
        return scan_each_item(call, states);
    }
    let leading = |(index, number): (usize, i64)| {
        Ok(call.term(index).move_axis(axis(number, call.rank(index)?)?, 0))
    };
    let sources: Vec<_> = (states.end..)
        .zip(for_each(call, "scan_input_axes", count)?)
        .map(leading)
        .collect::<Result<_>>()?;
    let (state, outputs) = scanned(
        call,
        items(call, states)?,
        &sources,
        &for_each(call, "scan_input_directions", count)?,
    )?;
    let axes = for_each(call, "scan_output_axes", outputs.len())?;
    let directions = for_each(call, "scan_output_directions", outputs.len())?;
    let placed = outputs.into_iter().enumerate().map(|(index, output)| {
        let output = if directions[index] == 0 { output } else { output.reverse(&[0]) };
        output.compose(|shape| Ok(output.move_axis(0, axis(axes[index], shape.len())?)))
    });
    with_terms(state, placed.collect())
}

/// In opset 8 every input has a batch axis, and each item may have a length of its own.
fn scan_each_item(call: &Call, states: std::ops::Range<usize>) -> Result<Vec<Item>> {
    let sources = states.end..call.inputs.len();
    let directions = for_each(call, "directions", sources.len())?;
    let &[batch, longest, ..] = &*call.input(sources.start)?.shape() else {
        return Err(invalid!("a scanned input needs a batch and a length"));
    };
    let lens = call.optional(0).map_or(Ok(vec![longest as i64; batch]), Array::read_longs)?;
    let fit = lens.len() == batch && lens.iter().all(|len| (0..=longest as i64).contains(len));
    require!(
        fit && batch > 0,
        "a batch of {batch} sequences of {longest} cannot have the lengths {lens:?}"
    );
    let mut results = vec![Vec::new(); body(call)?.outputs().len()];
    for (item, len) in lens.into_iter().map(|len| len as usize).enumerate() {
        let state = with_terms(
            Vec::new(),
            states.clone().map(|index| call.term(index).at(0, item)).collect(),
        )?;
        let own: Vec<_> =
            sources.clone().map(|index| call.term(index).at(0, item).narrow(0, 0..len)).collect();
        let (state, outputs) = scanned(call, state, &own, &directions)?;
        let padded =
            outputs.into_iter().map(|output| output.pad_axis(0, 0, (longest - len) as isize, 0.0));
        for (list, result) in results.iter_mut().zip(with_terms(state, padded.collect())?) {
            list.push(call.terms.of(result.tensor()?));
        }
    }
    with_terms(Vec::new(), results.iter().map(|list| call.terms.stack(list, 0)).collect())
}

pub fn sequence_map(call: &Call) -> Result<Vec<Item>> {
    let body = body(call)?;
    let len = sequence(call, 0)?.len();
    let mut collected = Collected::new(body, 0)?;
    for turn in 0..len {
        let entry = |index| match call.item(index)? {
            Item::Sequence(arrays) if arrays.len() == len => Ok(Item::Tensor(arrays[turn].clone())),
            Item::Sequence(arrays) => {
                Err(invalid!("its sequences have the lengths {len} and {}", arrays.len()))
            }
            other => Ok(other.clone()),
        };
        collected.add(&mut body.run((0..call.inputs.len()).map(entry).collect::<Result<_>>()?)?)?;
    }
    Ok(collected.lists.into_iter().map(|list| Item::Sequence(list.into())).collect())
}
