//! Timing on a machine whose speed drifts: short turns, taken alternately, and medians.

use std::time::Instant;

use anyhow::Result;

const TURNS: usize = 9;
/// Long enough to swamp the clock's resolution, short enough that both turns of a pair meet the
/// same machine.
const TURN_SECONDS: f64 = 0.03;

/// One call of the work that is being timed.
pub trait Call: FnMut() -> Result<()> {}
impl<F: FnMut() -> Result<()>> Call for F {}

/// Seconds per call over `calls` calls, after one that packs weights, wakes threads and fills caches.
pub fn turn(call: &mut impl Call, calls: usize) -> Result<f64> {
    call()?;
    let start = Instant::now();
    for _ in 0..calls {
        call()?;
    }
    Ok(start.elapsed().as_secs_f64() / calls as f64)
}

fn calls_per_turn(call: &mut impl Call) -> Result<usize> {
    Ok((TURN_SECONDS / turn(call, 1)?.max(1e-7)).ceil() as usize)
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median seconds per call.
pub fn seconds(mut call: impl Call) -> Result<f64> {
    let calls = calls_per_turn(&mut call)?;
    Ok(median((0..TURNS).map(|_| turn(&mut call, calls)).collect::<Result<Vec<_>>>()?))
}

/// Median seconds per call, and the median of each pair's `first / second`.
pub struct Paired {
    pub first: f64,
    pub second: f64,
    pub ratio: f64,
}

pub fn paired(mut first: impl Call, mut second: impl Call) -> Result<Paired> {
    let first_calls = calls_per_turn(&mut first)?;
    let second_calls = calls_per_turn(&mut second)?;
    let pairs = (0..TURNS)
        .map(|_| Ok((turn(&mut first, first_calls)?, turn(&mut second, second_calls)?)))
        .collect::<Result<Vec<_>>>()?;
    Ok(Paired {
        first: median(pairs.iter().map(|pair| pair.0)),
        second: median(pairs.iter().map(|pair| pair.1)),
        ratio: median(pairs.iter().map(|pair| pair.0 / pair.1)),
    })
}
