//! Losses over classes.

use super::Call;
use crate::data_type::DataType::Int64;
use crate::error::{Result, require};
use crate::term::Term;

/// Of log-probabilities `[N, C, …]`, with the targets and the classes' weights in inputs 1 and 2.
pub fn negative_log_likelihood<'a>(
    call: &Call<'a>,
    log_probabilities: Term<'a>,
) -> Result<Term<'a>> {
    let targets = call.term(1).cast(Int64);
    let ignored = call.attributes.int("ignore_index")?.map(|&ignored| targets.equal(ignored));
    let unless_ignored = |term: Term<'a>| ignored.map_or(term, |ignored| ignored.select(0, term));
    let classes = unless_ignored(targets);
    classes.less(0).forbid("a target is negative");
    let weights = match call.optional_term(2) {
        Some(weights) => weights.take(0, classes),
        None => call.terms.filled(&targets.shape()?, 1.0, log_probabilities.data_type()),
    };
    let losses = unless_ignored(
        -log_probabilities.take_along(1, classes.unsqueeze(1)).squeeze(&[1]) * weights,
    );
    let total = |term: Term<'a>| term.flatten().sum(&[0]).reshape(&[]);
    Ok(
        match call
            .attributes
            .choice("reduction", &[("mean", Some(true)), ("sum", Some(false)), ("none", None)])?
        {
            Some(true) => total(losses) / total(unless_ignored(weights)),
            Some(false) => total(losses),
            None => losses,
        },
    )
}

pub fn softmax_cross_entropy<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    require!(call.rank(0)? >= 2, "expected [N, C, …], found shape {:?}", call.input(0)?.shape());
    let log_probabilities = call.term(0).log_softmax(1);
    Ok(vec![negative_log_likelihood(call, log_probabilities)?, log_probabilities])
}
