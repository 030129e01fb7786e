//! Connectionist temporal classification (Graves et al., 2006), in logarithms.
//!
//! A target of L labels has 2L + 1 states: its labels, with blanks between and around them. Each
//! sequence has a row of states as wide as the longest needs, and one more that is never reached.

use super::Reduction;
use crate::error::{Result, try_with_capacity};
use crate::ops::table::Table;
use crate::ops::{Expr, Operation, View};
use crate::tensor::{IndexTensor, Tensor, element_count};

const IMPOSSIBLE: f32 = f32::NEG_INFINITY;

/// The options of [`ctc_loss`](crate::Backend::ctc_loss). The defaults are PyTorch's.
///
/// ```
/// let options = samebits::CtcOptions::new().blank(36).zero_infinity(true);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "CTCLoss")]
pub struct CtcOptions {
    /// The class that stands for no label. 0 by default.
    pub blank: usize,
    /// The mean by default, for which each loss is first divided by its target's length.
    pub reduction: Reduction,
    /// Whether a target that cannot be aligned has a loss and a gradient of 0, not ∞ and NaN.
    pub zero_infinity: bool,
}

impl CtcOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this class as the blank.
    #[must_use]
    pub fn blank(self, blank: usize) -> Self {
        Self { blank, ..self }
    }

    /// With this reduction.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// With infinite losses made 0, or not.
    #[must_use]
    pub fn zero_infinity(self, zero_infinity: bool) -> Self {
        Self { zero_infinity, ..self }
    }
}

/// The arguments that say what is aligned with what.
#[derive(Clone, Copy)]
pub struct Sequences<'a> {
    pub log_probs: &'a Tensor,
    pub targets: &'a IndexTensor,
    pub input_lengths: &'a [usize],
    pub target_lengths: &'a [usize],
}

struct Lattice<'a> {
    op: Operation<'a>,
    /// Time, sequences and classes.
    sizes: [usize; 3],
    /// Sequences, and the states of each.
    states: [usize; 2],
    labels: Vec<&'a [i32]>,
    /// Each state's place among one time's log-probabilities.
    classes: Table,
    /// The log-probability of each state's class, `[time, sequences, states]`.
    emissions: Tensor,
    /// A column of the input lengths.
    lengths: Expr,
    longest: usize,
}

/// `value(index…)` at each place of a table.
fn tabulate<T>(shape: [usize; 3], value: impl Fn([usize; 3]) -> T) -> Result<Vec<T>> {
    let mut values = try_with_capacity(shape.iter().product())?;
    for (plane, row) in (0..shape[0]).flat_map(|plane| (0..shape[1]).map(move |row| (plane, row))) {
        values.extend((0..shape[2]).map(|column| value([plane, row, column])));
    }
    Ok(values)
}

/// The logarithm of the sum of the exponentials of `terms`' three planes.
fn log_sum(terms: &Tensor) -> Expr {
    let [a, b, c] = [0, 1, 2].map(|plane| Expr::from(View::from(terms).at(0, plane)));
    let shift = a.maximum(&b).maximum(&c).at_least(f32::MIN);
    ((a - &shift).exp() + (b - &shift).exp() + (c - &shift).exp()).log() + shift
}

impl<'a> Lattice<'a> {
    fn new(op: Operation<'a>, sequences: Sequences<'a>, blank: usize) -> Result<Self> {
        let Sequences { log_probs, targets, input_lengths, target_lengths } = sequences;
        let sizes @ [time, count, classes] = op.dims("log_probs", log_probs, "[T, N, C]")?;
        let [_, room] = op.dims_of("targets", targets.shape(), "[N, S]")?;
        op.expect_shape("targets", targets, &[count, room])?;
        op.require(blank < classes, "blank", format_args!("one of the {classes} classes"), blank)?;
        for (argument, lengths, most) in
            [("input_lengths", input_lengths, time), ("target_lengths", target_lengths, room)]
        {
            let fit = lengths.len() == count && lengths.iter().all(|&len| len <= most);
            let expected = format_args!("{count} lengths of at most {most}");
            op.require(fit, argument, expected, format_args!("{lengths:?}"))?;
        }
        let all = targets.try_data()?;
        let labels: Vec<_> =
            (0..count).map(|row| &all[row * room..][..target_lengths[row]]).collect();
        for (row, &label) in (0..)
            .zip(&labels)
            .flat_map(|(row, labels)| labels.iter().map(move |label| (row, label)))
        {
            let usable =
                usize::try_from(label).is_ok_and(|label| label < classes && label != blank);
            let expected = format_args!("classes in 0..{classes}, other than the blank {blank}");
            op.require(usable, "targets", expected, format_args!("{label} in sequence {row}"))?;
        }
        let width = 2 * target_lengths.iter().max().unwrap_or(&0) + 2;
        element_count(op.name, &[time.max(3), count, width])?;
        op.expect_indexable(
            "log_probs",
            time.max(count * classes.max(width)),
            "times, or states at a time",
        )?;

        let places =
            tabulate([1, count, width], |[_, row, state]| match labels[row].get(state / 2) {
                _ if state > 2 * labels[row].len() => -1,
                Some(&label) if state % 2 == 1 => (row * classes) as i32 + label,
                _ => (row * classes + blank) as i32,
            })?;
        let table = Table::copying(IndexTensor::from_vec([count, width], places)?);
        let lengths = input_lengths.iter().map(|&len| len as i32).collect();
        Ok(Self {
            op,
            sizes,
            states: [count, width],
            labels,
            emissions: table.gather(
                op,
                log_probs,
                [time, count * classes, 1],
                &[time, count, width],
            )?,
            classes: table,
            lengths: (&IndexTensor::from_vec([count, 1], lengths)?).into(),
            longest: input_lengths.iter().copied().max().unwrap_or(0),
        })
    }

    /// For each state, the three that lead to it in this direction of time.
    fn neighbours(&self, forwards: bool) -> Result<Table> {
        let [count, width] = self.states;
        let table = tabulate([3, count, width], |[distance, row, state]| {
            let labels = self.labels[row];
            let other = if forwards { state.wrapping_sub(distance) } else { state + distance };
            // Only a blank between two different labels can be skipped.
            let skips = || state % 2 == 1 && labels[state / 2] != labels[other / 2];
            let leads = state.max(other) <= 2 * labels.len() && (distance < 2 || skips());
            (row * width + if leads { other } else { width - 1 }) as i32
        })?;
        Ok(Table::copying(IndexTensor::from_vec([table.len()], table)?))
    }

    /// The forward (alpha) or backward (beta) recursion over time. `visit` sees the states after
    /// each step.
    fn sweep(&self, forwards: bool, mut visit: impl FnMut(&Tensor)) -> Result<Tensor> {
        let op = self.op;
        let [count, width] = self.states;
        let neighbours = self.neighbours(forwards)?;
        let start = tabulate([1, count, width], |[_, row, state]| {
            if state == if forwards { 0 } else { 2 * self.labels[row].len() } {
                0.0
            } else {
                IMPOSSIBLE
            }
        })?;
        let mut states = Tensor::from_vec(self.states, start)?;
        for step in 0..self.longest {
            let time = if forwards { step } else { self.longest - 1 - step };
            let terms =
                neighbours.gather(op, &states, [1, count * width, 1], &[3, count, width])?;
            let next = log_sum(&terms) + View::from(&self.emissions).at(0, time);
            let moves = Expr::from(time as i32).int_less(&self.lengths);
            states = op.map(&self.states, &moves.select(next, &states))?;
            visit(&states);
        }
        Ok(states)
    }

    /// Each sequence's loss, from the last states of the forward sweep.
    fn losses(&self, last: &Tensor) -> Result<Tensor> {
        let [count, width] = self.states;
        let ends = tabulate([3, count, 1], |[back, row, _]| {
            let end = (2 * self.labels[row].len()).checked_sub(back).filter(|_| back < 2);
            (row * width + end.unwrap_or(width - 1)) as i32
        })?;
        let ends = Table::copying(IndexTensor::from_vec([ends.len()], ends)?);
        let terms = ends.gather(self.op, last, [1, count * width, 1], &[3, count])?;
        self.op.map(&[count], &(Expr::from(0.0) - log_sum(&terms)))
    }

    /// What each sequence's loss is divided by before the reduction.
    fn divisors(&self, reduction: Reduction) -> Result<Tensor> {
        let each = |labels: &&[i32]| {
            if reduction == Reduction::Mean { labels.len().max(1) as f32 } else { 1.0 }
        };
        Tensor::from_vec([self.labels.len()], self.labels.iter().map(each).collect())
    }

    /// The states of a sweep at every time, and its last.
    fn history(&self, forwards: bool) -> Result<(Tensor, Tensor)> {
        let [time, ..] = self.sizes;
        let [count, width] = self.states;
        let mut times = Vec::new();
        let last =
            self.sweep(forwards, |states| times.push(View::shaped(states, &[1, count, width])))?;
        if !forwards {
            times.reverse();
        }
        times.push(View::from(&Tensor::scalar(IMPOSSIBLE)).broadcast(&[
            time - self.longest,
            count,
            width,
        ]));
        Ok((self.op.join(times, 0)?, last))
    }
}

pub fn loss(op: Operation, sequences: Sequences, options: &CtcOptions) -> Result<Tensor> {
    let lattice = Lattice::new(op, sequences, options.blank)?;
    let losses = lattice.losses(&lattice.sweep(true, |_| ())?)?;
    let mut each = Expr::from(&losses);
    if options.zero_infinity {
        each = each.equal(f32::INFINITY).select(0.0, each);
    }
    let each = each / &lattice.divisors(options.reduction)?;
    options.reduction.apply(op, losses.shape(), &each, (losses.len() as f32).into())
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    sequences: Sequences,
    options: &CtcOptions,
) -> Result<Tensor> {
    let lattice = Lattice::new(op, sequences, options.blank)?;
    let shape @ [time, count, classes] = lattice.sizes;
    let each = options.reduction.backward(op, &[count], upstream, (count as f32).into())?;
    let factors: Tensor =
        op.map(&[count], &(Expr::from(&each) / &lattice.divisors(options.reduction)?))?;
    let (before, last) = lattice.history(true)?;
    let (after, _) = lattice.history(false)?;
    let [losses, factors] =
        [&lattice.losses(&last)?, &factors].map(|each| Expr::from(View::shaped(each, &[count, 1])));

    // Both sweeps hold each state's own emission.
    let emissions = Expr::from(&lattice.emissions);
    let through = (Expr::from(&before) + &losses + &after - emissions.at_least(f32::MIN)).exp();
    let by_state = op.map(before.shape(), &through)?;
    let by_class =
        lattice.classes.scatter(op, &by_state, [time, count * classes, 1], &shape, None)?;
    let gradient = (Expr::from(sequences.log_probs).exp() - &by_class).mul_flush(factors);
    let hopeless = if options.zero_infinity { 0.0 } else { f32::NAN };
    let gradient = losses.equal(f32::INFINITY).select(hopeless, gradient);
    let within = Expr::position(&shape, &[(0, 1)]).int_less(&lattice.lengths);
    op.map(&shape, &within.select(gradient, 0.0))
}
