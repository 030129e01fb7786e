// Taking up to four neighbouring sums of a contraction to the result.
//
// A dispatch adds blocks `first..end`. Later passes go on from the result of the one before, and the
// last applies the stages. `activate(x)` is written from the plan.

// What the first block of this pass is added to.
fn carried_sums(address: u32, count: u32) -> vec4u {
    if p.first > 0u {
        return out4(address, count);
    }
    return vec4(pin(NOTHING));
}

// An absent stage may have another buffer in its place, of which only the start is safe.
fn residuals_at(address: u32, count: u32) -> vec4u {
    return residual4(select(0u, address, RESIDUAL), select(1u, count, RESIDUAL));
}

fn staged(channel: u32, count: u32, sums: vec4u, residuals: vec4u) -> vec4u {
    var values = sums;
    if p.last != 0u {
        let biases = bias4(select(0u, channel, BIAS), select(1u, count, BIAS));
        let means = mean4(select(0u, channel, NORM), select(1u, count, NORM));
        let scales = scale4(select(0u, channel, NORM || SCALE), select(1u, count, NORM || SCALE));
        let betas = beta4(select(0u, channel, NORM), select(1u, count, NORM));
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            var x = pin(values[lane]);
            if BIAS {
                x = add(x, biases[lane]);
            }
            if NORM {
                x = mul_add(sub(x, means[lane]), scales[lane], betas[lane]);
            }
            if SCALE {
                x = mul(x, scales[lane]);
            }
            if RESIDUAL {
                x = add(x, residuals[lane]);
            }
            values[lane] = x;
        }
        values = activate(values);
    }
    return values;
}

// No load moves ahead of a store. A shader with several results therefore stages them all first.
fn store_sums(address: u32, channel: u32, count: u32, sums: vec4u) {
    store4(address, count, staged(channel, count, sums, residuals_at(address, count)));
}
