//! The swept sizes against the textbook formulas in f64. The golden cases are too small to have a
//! second group of queries, and the reference shares the code that cuts them.

use crate::compare::{check_each, on_cpu};
use crate::sweeps;
use crate::table::Case;

/// Of the largest output, or of 1, the size of the terms, if that is more. Up to four stages
/// follow one another, and each wanders by the square root of a chain's 256 roundings.
const TOLERANCE: f64 = 4.0 * 16.0 / (1 << 24) as f64;

/// An input's element at a place of the rank-4 shape that it broadcasts to.
fn broadcast(case: &Case, name: &str) -> Option<impl Fn([usize; 4]) -> f64 + use<>> {
    let input = case.inputs.get(name)?;
    let (shape, values) = (input.shape().to_vec(), input.numbers());
    Some(move |place: [usize; 4]| {
        let axes = shape.iter().zip(&place[4 - shape.len()..]);
        values[axes.fold(0, |index, (size, at)| index * size + at % size)]
    })
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(total: &mut [f64], factor: f64, term: &[f64]) {
    total.iter_mut().zip(term).for_each(|(total, term)| *total += factor * term);
}

/// The output, the log-sum-exp, and the gradients of query, key and value.
fn exact(case: &Case) -> [Vec<f64>; 5] {
    let &[images, heads, queries, depth] = case.input("query").shape() else { unreachable!() };
    let &[_, shared, keys, width] = case.input("value").shape() else { unreachable!() };
    let rows = images * heads * queries;
    let [q, k, v] = ["query", "key", "value"].map(|name| case.input(name).numbers());
    let dy = case.inputs.get("upstream").map_or(vec![0.0; rows * width], |dy| dy.numbers());
    let (mask, bias) = (broadcast(case, "mask"), broadcast(case, "bias"));
    let scale = case.optional("scale").unwrap_or((depth as f64).powf(-0.5));
    let cap = case.optional::<f64>("soft_cap");
    let causal = case.optional::<String>("causal");
    let [mut y, mut lse, mut dq, mut dk, mut dv] =
        [rows * width, rows, q.len(), k.len(), v.len()].map(|len| vec![0.0; len]);

    for row in 0..rows {
        let (image, head, query) = (row / queries / heads, row / queries % heads, row % queries);
        let first_key = (image * shared + head / (heads / shared)) * keys;
        let span = |row: usize, len: usize| row * len..(row + 1) * len;
        let (q, dy) = (&q[span(row, depth)], &dy[span(row, width)]);
        // Each key that is seen, the exponential of its score, and the score's slope in q·k.
        let mut seen = Vec::new();
        for key in 0..keys {
            let place = [image, head, query, key];
            let in_the_past = match causal.as_deref() {
                Some("top_left") => key <= query,
                Some(_) => key + queries <= query + keys,
                None => true,
            };
            if in_the_past && mask.as_ref().is_none_or(|mask| mask(place) == 1.0) {
                let raw = scale * dot(q, &k[span(first_key + key, depth)]);
                let score = cap.map_or(raw, |cap| cap * (raw / cap).tanh());
                let slope = scale * cap.map_or(1.0, |cap| 1.0 - (score / cap).powi(2));
                let biased = score + bias.as_ref().map_or(0.0, |bias| bias(place));
                seen.push((first_key + key, biased.exp(), slope));
            }
        }
        let total: f64 = seen.iter().map(|(_, weight, _)| weight).sum();
        lse[row] = total.ln();
        let y = &mut y[span(row, width)];
        for &(key, weight, _) in &seen {
            add_scaled(y, weight / total, &v[span(key, width)]);
        }
        for &(key, weight, slope) in &seen {
            let ds = weight / total * (dot(dy, &v[span(key, width)]) - dot(dy, y)) * slope;
            add_scaled(&mut dq[span(row, depth)], ds, &k[span(key, depth)]);
            add_scaled(&mut dk[span(key, depth)], ds, q);
            add_scaled(&mut dv[span(key, width)], weight / total, dy);
        }
    }
    [y, lse, dq, dk, dv]
}

#[test]
fn every_swept_size_matches_the_formulas() {
    let cases = sweeps::ordinary().into_iter().filter(|case| case.op.starts_with("attention"));
    check_each(cases, |case| {
        let first = if case.op.starts_with("attention_backward") { 2 } else { 0 };
        for (index, (found, exact)) in on_cpu(case).iter().zip(&exact(case)[first..]).enumerate() {
            let finite = exact.iter().filter(|x| x.is_finite());
            let allowed = TOLERANCE * finite.fold(1.0, |largest, x| x.abs().max(largest));
            let found = found.numbers();
            assert_eq!(found.len(), exact.len());
            let right = |&i: &usize| found[i] == exact[i] || (found[i] - exact[i]).abs() <= allowed;
            if let Some(i) = (0..exact.len()).find(|i| !right(i)) {
                return Err(format!("output {index}, element {i}: {}, not {}", found[i], exact[i]));
            }
        }
        Ok(())
    });
}
