//! Random numbers as functions of a seed and an index.

use super::arithmetic::{Arithmetic, Word};
use super::math::exponential::log;
use super::math::polynomial;

/// The distance between neighbouring draws.
const STEP: f32 = 1.0 / 16_777_216.0;

/// Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
/// It needs no wide multiply, which vectors and WGSL lack.
#[inline(always)]
fn threefry<A: Arithmetic>(counter: [Word<A>; 2], key: [Word<A>; 2]) -> [Word<A>; 2] {
    #[inline(always)]
    fn four_rounds<A: Arithmetic, const GROUP: usize>(
        [mut x, mut y]: [Word<A>; 2],
        keys: [Word<A>; 3],
    ) -> [Word<A>; 2] {
        for rotation in [[17, 29, 16, 24], [13, 15, 26, 6]][GROUP % 2] {
            x = x.int_add(y);
            y = (y << rotation | y >> (32 - rotation)) ^ x;
        }
        [x.int_add(keys[GROUP % 3]), y.int_add(keys[(GROUP + 1) % 3]).int_add(GROUP as u32)]
    }

    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let state = [counter[0].int_add(key[0]), counter[1].int_add(key[1])];
    let state = four_rounds::<A, 2>(four_rounds::<A, 1>(state, keys), keys);
    let state = four_rounds::<A, 4>(four_rounds::<A, 3>(state, keys), keys);
    four_rounds::<A, 5>(state, keys)
}

/// Draw number `index`: a multiple of 2⁻²⁴ in [0, 1).
#[inline(always)]
pub fn uniform<A: Arithmetic>(index: Word<A>, seed: [Word<A>; 2]) -> Word<A> {
    let [bits, _] = threefry([index, index.constant(0)], seed);
    (bits >> 8).to_float() * STEP
}

/// A standard normal draw by the Box-Muller transform, independent of [`uniform`]'s.
#[inline(always)]
pub fn normal<A: Arithmetic>(index: Word<A>, seed: [Word<A>; 2]) -> Word<A> {
    let [first, second] = threefry([index, index.constant(1)], seed);
    let radius = Word((log((first >> 8).int_add(1).to_float() * STEP) * -2.0).0.sqrt());
    // cos(π v) is sin(π t) for t = 1/2 - v, which is exact. The series is Taylor's.
    let t = (second >> 8).to_float().fma(-STEP, 0.5 - STEP / 2.0);
    let series = [
        std::f32::consts::PI,
        -5.167_712_7,
        2.550_164,
        -0.599_264_5,
        0.082_145_885,
        -0.007_370_431,
        0.000_466_302_8,
    ];
    radius * (t * polynomial(t * t, series))
}
