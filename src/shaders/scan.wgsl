// Prefix sums within chunks of 1,024: out[o, j, i] = carry + Σ source[o, t, i], for t from the
// chunk's start to j. With TOTALS, it writes only each chunk's total.
//
// An invocation walks one column of one chunk. `trace.rs` generates `plus(a, b)`.

const CHUNK = 1024u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    if index >= p.lines * p.inner {
        return;
    }
    let line = index / p.inner;
    let start = line % p.chunks * CHUNK;
    let first = (line / p.chunks * p.len + start) * p.inner + index % p.inner;
    let is_carried = !TOTALS && start > 0u;
    var carry = Value();
    if is_carried {
        carry = carries(index - p.inner);
    }
    var sum = Value();
    for (var at = 0u; at < min(p.len - start, CHUNK); at++) {
        let value = source(first + at * p.inner);
        sum = select(plus(sum, value), value, at == 0u);
        if !TOTALS {
            store(first + at * p.inner, select(sum, plus(carry, sum), is_carried));
        }
    }
    if TOTALS {
        store(index, sum);
    }
}
