//! `LinearAttention`, written out step by step.

use super::Call;
use super::attention::{join_heads, split_heads};
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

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
