//! Connectionist temporal classification (Graves et al., 2006), in logarithms.
//!
//! A target of L labels has 2L + 1 states: its labels, with blanks between and around them. Each
//! sequence has a row of states as wide as the longest needs, and one more that is never reached.
//! The tables that link the states are formulas, so the host need not know a label or a length.

use super::Reduction;
use crate::error::Result;
use crate::ops::table::{Table, checked, checked_indices};
use crate::ops::{Expr, Operation, View};
use crate::plan::Rule;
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
    pub lengths: Lengths<'a>,
}

/// The lengths of the inputs, and then of the targets.
#[derive(Clone, Copy)]
pub enum Lengths<'a> {
    OnHost([&'a [usize]; 2]),
    Tensors([&'a IndexTensor; 2]),
}

const LENGTH_ARGUMENTS: [&str; 2] = ["input_lengths", "target_lengths"];

/// Labels and lengths that are in range.
struct Checked {
    /// Past its target's length, a row may hold anything.
    labels: View,
    /// Of the inputs, and of the targets.
    lengths: [IndexTensor; 2],
    /// Bounds on those, which fix the steps to take and the states to keep.
    longest: [usize; 2],
}

impl Checked {
    /// `most` is the room for each input and each target.
    fn on_host(
        op: Operation,
        targets: &IndexTensor,
        lengths: [&[usize]; 2],
        most @ [_, room]: [usize; 2],
        [classes, blank]: [usize; 2],
    ) -> Result<Self> {
        let count = targets.shape()[0];
        for ((argument, lengths), most) in LENGTH_ARGUMENTS.into_iter().zip(lengths).zip(most) {
            let fit = lengths.len() == count && lengths.iter().all(|&len| len <= most);
            let expected = format_args!("{count} lengths of at most {most}");
            op.require(fit, argument, expected, format_args!("{lengths:?}"))?;
        }
        let all = targets.try_data()?;
        for (row, &len) in lengths[1].iter().enumerate() {
            for &label in &all[row * room..][..len] {
                let usable =
                    usize::try_from(label).is_ok_and(|label| label < classes && label != blank);
                let expected =
                    format_args!("classes in 0..{classes}, other than the blank {blank}");
                op.require(usable, "targets", expected, format_args!("{label} in sequence {row}"))?;
            }
        }
        let longest = lengths.map(|lengths| lengths.iter().copied().max().unwrap_or(0));
        let [inputs, labels] = lengths.map(|lengths| {
            IndexTensor::from_vec([count], lengths.iter().map(|&len| len as i32).collect())
        });
        Ok(Self { labels: targets.into(), lengths: [inputs?, labels?], longest })
    }

    /// The same checks as plans, which a pipeline repeats at each replay.
    fn on_executor(
        op: Operation,
        targets: &IndexTensor,
        lengths: [&IndexTensor; 2],
        most: [usize; 2],
        [classes, blank]: [usize; 2],
    ) -> Result<Self> {
        let shape = targets.shape();
        let count = shape[0];
        let [inputs, labels] = [0, 1].map(|side| {
            op.expect_shape(LENGTH_ARGUMENTS[side], lengths[side], &[count])?;
            checked_indices(op, LENGTH_ARGUMENTS[side], lengths[side], most[side] + 1, false)
        });
        let lengths = [inputs?, labels?];
        let is_used =
            Expr::position(shape, &[(1, 1)]).int_less(View::shaped(&lengths[1], &[count, 1]));
        let used: IndexTensor = op.map(shape, &is_used.select(targets, 0))?;
        let in_range = checked_indices(op, "targets", &used, classes, false)?;
        let from_blank = is_used.select(Expr::from(&in_range).int_sub(blank as i32), 1);
        let from_blank: IndexTensor = op.map(shape, &from_blank)?;
        let from_blank: IndexTensor = checked(op, "targets - blank", &from_blank, Rule::NotZero)?;
        // The labels come from the last check, because a pipeline drops a check that nothing reads.
        let labels: IndexTensor = op.map(shape, &Expr::from(&from_blank).int_add(blank as i32))?;
        let longest = if count == 0 { [0, 0] } else { most };
        Ok(Self { labels: (&labels).into(), lengths, longest })
    }
}

/// The states as `[sequences, pairs, 2]`: each pair is a blank and the label after it.
struct Pairs {
    shape: [usize; 3],
    /// Each row's labels, with one spare place before them and two after.
    padded: IndexTensor,
    /// The number of each sequence's last state.
    last: Expr,
}

impl Pairs {
    fn new(op: Operation, checked: &Checked) -> Result<Self> {
        let count = checked.labels.len(0);
        let longest = checked.longest[1];
        let spare = |len| View::from(&IndexTensor::scalar(0)).broadcast(&[count, len]);
        let labels = checked.labels.clone().narrowed(1, 0, longest);
        Ok(Self {
            shape: [count, longest + 1, 2],
            padded: op.join(vec![spare(1), labels, spare(2)], 1)?,
            last: Expr::from(View::shaped(&checked.lengths[1], &[count, 1, 1])).int_mul(2),
        })
    }

    /// Each state's number within its row.
    fn state(&self) -> Expr {
        Expr::position(&self.shape, &[(1, 2), (2, 1)])
    }

    fn is_label(&self) -> Expr {
        Expr::position(&self.shape, &[(2, 1)])
    }

    /// The label of the pair that is `ahead`, from -1 to 1, of each state's own.
    fn label(&self, ahead: isize) -> Expr {
        let pairs = self.shape[1];
        View::from(&self.padded)
            .narrowed(1, (1 + ahead) as usize, pairs)
            .split(1, [pairs, 1])
            .into()
    }

    /// Where each sequence's row starts among rows of `len`.
    fn row_start(&self, len: usize) -> Expr {
        Expr::position(&self.shape, &[(0, len as isize)])
    }
}

struct Lattice<'a> {
    op: Operation<'a>,
    /// Time, sequences and classes.
    sizes: [usize; 3],
    /// Sequences, and the states of each.
    states: [usize; 2],
    pairs: Pairs,
    /// Each state's place among one time's log-probabilities.
    classes: Table,
    /// The log-probability of each state's class, `[time, sequences, states]`.
    emissions: Tensor,
    /// A column of the input lengths.
    lengths: Expr,
    target_lengths: IndexTensor,
    /// No input has more times.
    longest: usize,
}

/// The logarithm of the sum of the exponentials of `terms`' three planes.
fn log_sum(terms: &Tensor) -> Expr {
    let [a, b, c] = [0, 1, 2].map(|plane| Expr::from(View::from(terms).at(0, plane)));
    let shift = a.maximum(&b).maximum(&c).at_least(f32::MIN);
    ((a - &shift).exp() + (b - &shift).exp() + (c - &shift).exp()).log() + shift
}

impl<'a> Lattice<'a> {
    fn new(op: Operation<'a>, sequences: Sequences<'a>, blank: usize) -> Result<Self> {
        let Sequences { log_probs, targets, lengths } = sequences;
        let sizes @ [time, count, classes] = op.dims("log_probs", log_probs, "[T, N, C]")?;
        let [_, room] = op.dims_of("targets", targets.shape(), "[N, S]")?;
        op.expect_shape("targets", targets, &[count, room])?;
        op.require(blank < classes, "blank", format_args!("one of the {classes} classes"), blank)?;
        let checked = match lengths {
            Lengths::OnHost(lengths) => {
                Checked::on_host(op, targets, lengths, [time, room], [classes, blank])?
            }
            Lengths::Tensors(lengths) => {
                Checked::on_executor(op, targets, lengths, [time, room], [classes, blank])?
            }
        };
        let width = 2 * checked.longest[1] + 2;
        element_count(op.name, &[time.max(3), count, width])?;
        op.expect_indexable(
            "log_probs",
            time.max(count * classes.max(width)),
            "times, or states at a time",
        )?;

        let pairs = Pairs::new(op, &checked)?;
        let class = pairs.is_label().select(pairs.label(0), blank as i32);
        let place = pairs.row_start(classes).int_add(class);
        let places = pairs.last.int_less(pairs.state()).select(-1, place);
        let table = Table::copying(op.map(&pairs.shape, &places)?);
        let [input_lengths, target_lengths] = checked.lengths;
        Ok(Self {
            op,
            sizes,
            states: [count, width],
            pairs,
            emissions: table.gather(
                op,
                log_probs,
                [time, count * classes, 1],
                &[time, count, width],
            )?,
            classes: table,
            lengths: View::shaped(&input_lengths, &[count, 1]).into(),
            target_lengths,
            longest: checked.longest[0],
        })
    }

    /// A table of `state` in each row where it `counts`, and else of the state that is never reached.
    fn table(&self, shape: &[usize], row_start: Expr, counts: Expr, state: Expr) -> Result<Table> {
        let unreached = self.states[1] as i32 - 1;
        Ok(Table::copying(self.op.map(shape, &row_start.int_add(counts.select(state, unreached)))?))
    }

    /// For each state, the three that lead to it in this direction of time.
    fn neighbours(&self, forwards: bool) -> Result<Table> {
        let pairs = &self.pairs;
        let shape = [&[3], &pairs.shape[..]].concat();
        let distance = Expr::position(&shape, &[(0, 1)]);
        let state = pairs.state();
        let other = if forwards { state.int_sub(&distance) } else { state.int_add(&distance) };
        let is_outside = other.int_less(0) | pairs.last.int_less(state.int_maximum(&other));
        // Only a blank between two different labels can be skipped.
        let repeats = pairs.label(0).int_equal(pairs.label(if forwards { -1 } else { 1 }));
        let is_linked = distance.int_less(2) | (pairs.is_label() & (repeats ^ 1));
        self.table(&shape, pairs.row_start(self.states[1]), is_linked & (is_outside ^ 1), other)
    }

    /// The forward (alpha) or backward (beta) recursion over time. `visit` sees the states after
    /// each step.
    fn sweep(&self, forwards: bool, mut visit: impl FnMut(&Tensor)) -> Result<Tensor> {
        let op = self.op;
        let [count, width] = self.states;
        let neighbours = self.neighbours(forwards)?;
        let first = if forwards { Expr::from(0) } else { self.pairs.last.clone() };
        let start = self.pairs.state().int_equal(first).select(0.0, IMPOSSIBLE);
        let mut states = op.map::<f32>(&self.pairs.shape, &start)?.reshape(self.states)?;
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
        // A path ends in the last blank or the last label. The third term of the sum is impossible.
        let shape = [3, count];
        let back = Expr::position(&shape, &[(0, 1)]);
        let end = Expr::from(&self.target_lengths).int_mul(2).int_sub(&back);
        let exists = back.int_less(2) & Expr::from(-1).int_less(&end);
        let ends =
            self.table(&shape, Expr::position(&shape, &[(1, width as isize)]), exists, end)?;
        let terms = ends.gather(self.op, last, [1, count * width, 1], &[3, count])?;
        self.op.map(&[count], &(Expr::from(0.0) - log_sum(&terms)))
    }

    /// What each sequence's loss is divided by before the reduction.
    fn divisors(&self, reduction: Reduction) -> Expr {
        match reduction {
            Reduction::Mean => Expr::from(&self.target_lengths).int_maximum(1).to_float(),
            _ => 1.0.into(),
        }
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
    let Sequences { log_probs, targets, lengths } = sequences;
    Ok(op.with_gradient(forward(op.untracked(), sequences, options)?, log_probs, |_| {
        let log_probs = log_probs.clone();
        let targets = targets.clone();
        let options = *options;
        let (on_host, tensors) = match lengths {
            Lengths::OnHost(lengths) => (lengths.map(<[usize]>::to_vec), None),
            Lengths::Tensors(lengths) => {
                (Default::default(), Some(lengths.map(IndexTensor::clone)))
            }
        };
        move |op, upstream| {
            let lengths = match &tensors {
                Some(tensors) => Lengths::Tensors(tensors.each_ref()),
                None => Lengths::OnHost(on_host.each_ref().map(Vec::as_slice)),
            };
            backward(
                op,
                upstream,
                Sequences { log_probs: &log_probs, targets: &targets, lengths },
                &options,
            )
        }
    }))
}

fn forward(op: Operation, sequences: Sequences, options: &CtcOptions) -> Result<Tensor> {
    let lattice = Lattice::new(op, sequences, options.blank)?;
    let losses = lattice.losses(&lattice.sweep(true, |_| ())?)?;
    let mut each = Expr::from(&losses);
    if options.zero_infinity {
        each = each.equal(f32::INFINITY).select(0.0, each);
    }
    let each = each / lattice.divisors(options.reduction);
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
        op.map(&[count], &(Expr::from(&each) / lattice.divisors(options.reduction)))?;
    let (before, last) = lattice.history(true)?;
    let (after, _) = lattice.history(false)?;
    let [losses, factors] =
        [&lattice.losses(&last)?, &factors].map(|each| Expr::from(View::shaped(each, &[count, 1])));

    // Both sweeps hold each state's own emission.
    let emissions = Expr::from(&lattice.emissions);
    let through = (Expr::from(&before) + &losses + &after - emissions.at_least(f32::MIN)).exp();
    let by_state: Tensor = op.map(before.shape(), &through)?;
    let by_class =
        lattice.classes.scatter(op, &by_state, [time, count * classes, 1], &shape, None)?;
    let gradient = (Expr::from(sequences.log_probs).exp() - &by_class).mul_flush(factors);
    let hopeless = if options.zero_infinity { 0.0 } else { f32::NAN };
    let gradient = losses.equal(f32::INFINITY).select(hopeless, gradient);
    let within = Expr::position(&shape, &[(0, 1)]).int_less(&lattice.lengths);
    op.map(&shape, &within.select(gradient, 0.0))
}
