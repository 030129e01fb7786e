//! The FFT, by recursion, with the butterflies as the manual writes them.

use samebits::internals::{Fft, Op, SIGN, Signal, Width};

use super::scalar::apply;
use super::{Memory, coordinates};

type Complex = [u64; 2];

struct Transform<'a> {
    lane: Width,
    len: usize,
    roots: Memory<'a>,
}

impl Transform<'_> {
    fn step(&self, op: Op, arguments: &[u64]) -> u64 {
        apply(op, self.lane, [0, 1, 2].map(|at| arguments[at % arguments.len()]))
    }

    fn each(&self, op: Op, a: Complex, b: Complex) -> Complex {
        [0, 1].map(|part| self.step(op, &[a[part], b[part]]))
    }

    /// `exp(-2πi k / order)`
    fn root(&self, k: usize, order: usize) -> Complex {
        [0, 1].map(|part| self.roots.bits(self.lane, 2 * (k % order) * (self.len / order) + part))
    }

    /// `a + ib` and `a - ib`
    fn plus_and_minus_i(&self, a: Complex, [re, im]: Complex) -> [Complex; 2] {
        [[Op::Sub, Op::Add], [Op::Add, Op::Sub]]
            .map(|[first, second]| [self.step(first, &[a[0], im]), self.step(second, &[a[1], re])])
    }

    fn butterfly(&self, x: &[Complex]) -> Vec<Complex> {
        let add = |a, b| self.each(Op::Add, a, b);
        let sub = |a, b| self.each(Op::Sub, a, b);
        let radix = x.len();
        if radix == 2 {
            return vec![add(x[0], x[1]), sub(x[0], x[1])];
        }
        if radix == 4 {
            let [even, odd] = [add(x[0], x[2]), add(x[1], x[3])];
            let [last, second] = self.plus_and_minus_i(sub(x[0], x[2]), sub(x[1], x[3]));
            return vec![add(even, odd), second, sub(even, odd), last];
        }
        let pairs = 1..=radix / 2;
        let fma = |value: Complex, factor, sum: Complex| {
            [0, 1].map(|part| self.step(Op::Fma, &[value[part], factor, sum[part]]))
        };
        let mut out =
            vec![pairs.clone().fold(x[0], |sum, j| add(sum, add(x[j], x[radix - j]))); radix];
        for k in pairs.clone() {
            let root = |j: usize| self.root(j * k, radix);
            let even =
                pairs.clone().fold(x[0], |sum, j| fma(add(x[j], x[radix - j]), root(j)[0], sum));
            let first = self.each(Op::Mul, sub(x[1], x[radix - 1]), [root(1)[1]; 2]);
            let odd = pairs
                .clone()
                .skip(1)
                .fold(first, |sum, j| fma(sub(x[j], x[radix - j]), root(j)[1], sum));
            [out[k], out[radix - k]] = self.plus_and_minus_i(even, odd);
        }
        out
    }

    fn of(&self, values: &[Complex]) -> Vec<Complex> {
        let len = values.len();
        // The passes go 4, 2, 3, 5, 7, and this is the last.
        let has_odd_power_of_two = len.trailing_zeros() % 2 == 1;
        let odd = [7, 5, 3].into_iter().find(|&radix| len.is_multiple_of(radix));
        let radix = odd.unwrap_or(if has_odd_power_of_two { 2 } else { 4 });
        if radix == len {
            return self.butterfly(values);
        }
        let every = |first| values.iter().copied().skip(first).step_by(radix).collect::<Vec<_>>();
        let parts: Vec<_> = (0..radix).map(|first| self.of(&every(first))).collect();
        let joined = |k: usize| {
            let turned = parts.iter().enumerate().map(|(j, part)| {
                let [a, b] = part[k];
                let [c, d] = self.root(j * k, len);
                let minus_bd = self.step(Op::Neg, &[self.step(Op::Mul, &[b, d])]);
                let bc = self.step(Op::Mul, &[b, c]);
                if j == 0 {
                    [a, b]
                } else {
                    [self.step(Op::Fma, &[a, c, minus_bd]), self.step(Op::Fma, &[a, d, bc])]
                }
            });
            self.butterfly(&turned.collect::<Vec<_>>())
        };
        let span = len / radix;
        let butterflies: Vec<_> = (0..span).map(joined).collect();
        (0..len).map(|k| butterflies[k % span][k / span]).collect()
    }
}

pub fn run(plan: &Fft, inputs: &[Memory]) -> Vec<u64> {
    let Fft { len, inner, lane, .. } = *plan;
    let transform = Transform { lane, len, roots: inputs[1] };
    let conjugated =
        |[re, im]: Complex, holds: bool| [re, if holds { im ^ SIGN.at(lane) } else { im }];
    let [_, entries, _, parts] = plan.shape_of(plan.input);
    let line = |line: usize| {
        let value = |index: usize| {
            let entry = if index < entries { index } else { len - index };
            let address = ((line / inner * entries + entry) * inner + line % inner) * parts;
            let is_real =
                parts == 1 || (plan.input == Signal::Hermitian && (2 * index).is_multiple_of(len));
            let imaginary = if is_real { 0 } else { inputs[0].bits(lane, address + 1) };
            conjugated([inputs[0].bits(lane, address), imaginary], (entry != index) != plan.inverse)
        };
        transform.of(&(0..len).map(value).collect::<Vec<_>>())
    };
    let lines: Vec<_> = (0..plan.outer * inner).map(line).collect();
    let output = |index| {
        let [outer, k, column, part] = coordinates(index, plan.shape_of(plan.output));
        let value = conjugated(lines[outer * inner + column][k], plan.inverse)[part];
        transform.step(Op::Mul, &[value, plan.scale.at(lane)])
    };
    (0..plan.output_len()).map(output).collect()
}
