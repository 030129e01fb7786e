//! `Einsum`, as matmuls of its operands from left to right.

use super::Call;
use crate::attributes::missing;
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

/// A letter's byte. The axes of an ellipsis are 0, 1, … from its last, which no letter is.
type Label = u8;

/// A term with a label for each axis.
struct Labelled<'a> {
    term: Term<'a>,
    labels: Vec<Label>,
}

/// The labels of one operand. `ellipsis` gives how many axes that stands for, from the number of letters.
fn parse(text: &str, ellipsis: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    require!(
        before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic()),
        "{text:?} is not a list of axes"
    );
    let letters = limits::RANK.check((before.len() + after.len()) as u128)?;
    let hidden = if text.contains("...") { ellipsis(letters) } else { 0 };
    Ok(before.bytes().chain((0..hidden as Label).rev()).chain(after.bytes()).collect())
}

impl<'a> Labelled<'a> {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// With one axis for each label: the diagonal, where it had more.
    fn with_diagonals(mut self) -> Result<Self> {
        while let Some((first, second)) = (0..self.labels.len()).find_map(|axis| {
            Some((self.axis(self.labels[axis]).filter(|&first| first < axis)?, axis))
        }) {
            let mut shape = self.term.shape()?;
            let len = shape.remove(second);
            require!(
                shape[first] == len,
                "a repeated axis has the lengths {} and {len}",
                shape[first]
            );
            shape[first] = len * len;
            self.term = self.term.move_axis(second, first + 1).reshape(&shape).slice(&[(
                first,
                0..len * len,
                len + 1,
            )]);
            self.labels.remove(second);
        }
        Ok(self)
    }

    fn summed_but_for(self, is_kept: impl Fn(Label) -> bool) -> Self {
        let axes: Vec<_> =
            (0..self.labels.len()).filter(|&axis| !is_kept(self.labels[axis])).collect();
        let term = if axes.is_empty() { self.term } else { self.term.sum(&axes).squeeze(&axes) };
        Self { term, labels: self.labels.into_iter().filter(|&label| is_kept(label)).collect() }
    }

    fn in_order(&self, labels: &[Label]) -> Term<'a> {
        self.term
            .transpose(&labels.iter().filter_map(|&label| self.axis(label)).collect::<Vec<_>>())
    }

    fn lens(&self, labels: &[Label]) -> Result<Vec<usize>> {
        let shape = self.term.shape()?;
        Ok(labels.iter().filter_map(|&label| Some(shape[self.axis(label)?])).collect())
    }

    /// Sums over the labels that both have, and that are not needed later.
    fn times(&self, other: &Self, is_needed: impl Fn(Label) -> bool) -> Result<Self> {
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            self.labels.iter().partition(|&&label| other.axis(label).is_some());
        let (batch, summed): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|&&label| is_needed(label));
        let columns: Vec<_> =
            other.labels.iter().copied().filter(|&label| self.axis(label).is_none()).collect();
        let depth = crate::array::broadcast_shape(&self.lens(&summed)?, &other.lens(&summed)?)?;
        let matrices = |operand: &Self, free: &[Label]| -> Result<_> {
            let [batch_lens, free_lens] = [operand.lens(&batch)?, operand.lens(free)?];
            let whole = operand
                .in_order(&[&batch, free, &summed].concat())
                .broadcast(&[&*batch_lens, &free_lens, &depth].concat());
            Ok(whole.reshape(
                &[&*batch_lens, &[free_lens.iter().product(), depth.iter().product()]].concat(),
            ))
        };
        let product = matrices(self, &rows)?.matmul(matrices(other, &columns)?.swap_last());
        let shape =
            [&product.shape()?[..batch.len()], &self.lens(&rows)?, &other.lens(&columns)?].concat();
        Ok(Self { term: product.reshape(&shape), labels: [batch, rows, columns].concat() })
    }
}

pub fn einsum<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let equation = String::from_utf8_lossy(
        call.attributes.text("equation")?.ok_or_else(|| missing("equation"))?,
    )
    .replace(' ', "");
    let (left, right) =
        equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    require!(
        left.split(',').count() == call.inputs.len(),
        "{equation:?} is not for {} inputs",
        call.inputs.len()
    );
    let mut operands = Vec::new();
    // How many axes of the operands that are still to come have each label.
    let mut uses = [0_usize; 256];
    for (index, text) in left.split(',').enumerate() {
        let rank = call.rank(index)?;
        let labels = parse(text, |letters| rank.saturating_sub(letters))?;
        require!(
            labels.len() == rank,
            "{text:?} does not suit shape {:?}",
            call.input(index)?.shape()
        );
        labels.iter().for_each(|&label| uses[usize::from(label)] += 1);
        operands.push(Labelled { term: call.term(index), labels });
    }
    let hidden = uses[..usize::from(b'A')].iter().take_while(|&&uses| uses > 0).count();
    let output = match right {
        Some(text) => parse(text, |_| hidden)?,
        None => (0..hidden as Label)
            .rev()
            .chain((b'A'..=b'z').filter(|&label| uses[usize::from(label)] == 1))
            .collect(),
    };
    let is_sound = (0..output.len())
        .all(|axis| uses[usize::from(output[axis])] > 0 && !output[..axis].contains(&output[axis]));
    require!(is_sound, "the result of {equation:?} has an axis twice, or one that no input has");

    let mut result: Option<Labelled> = None;
    for operand in operands {
        operand.labels.iter().for_each(|&label| uses[usize::from(label)] -= 1);
        let is_needed = |label: Label| uses[usize::from(label)] > 0 || output.contains(&label);
        let is_shared = |label| result.as_ref().is_some_and(|result| result.axis(label).is_some());
        let operand =
            operand.with_diagonals()?.summed_but_for(|label| is_needed(label) || is_shared(label));
        result = Some(match result {
            Some(result) => result.times(&operand, is_needed)?,
            None => operand,
        });
    }
    Ok(result.ok_or_else(|| invalid!("it has no input"))?.in_order(&output))
}
