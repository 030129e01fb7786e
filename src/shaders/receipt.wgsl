// Counts the passes that have run to their end.

@compute @workgroup_size(1)
fn main() {
    store(0u, out(0u) + 1u);
}
