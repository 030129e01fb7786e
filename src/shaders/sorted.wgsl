// A scatter's tables as pairs of a destination and an entry's number, row × taps + tap. A tap that
// is left out has a destination above all others.

fn table_len() -> u32 {
    return p.rows * p.taps;
}

// Where an entry lies in the tables as they were given.
fn given_address(table: u32, entry: u32) -> u32 {
    return (entry % p.taps * p.tables + table) * p.rows + entry / p.taps;
}

fn pair(table: u32, at: u32) -> vec2u {
    let address = 2u * (table * table_len() + at);
    return vec2(sorted(address), sorted(address + 1u));
}

// How many of the ascending pairs `first..end` have a destination below `limit`, or at it with `ties`.
fn count_below(table: u32, first: u32, end: u32, limit: u32, ties: bool) -> u32 {
    var low = first;
    var high = end;
    while low < high {
        let middle = (low + high) / 2u;
        let destination = pair(table, middle).x;
        if destination < limit || (ties && destination == limit) {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low - first;
}
