//! What the loop nest and the microkernels agree on.

/// The columns that are summed before the epilogue runs: a cache line of codes. It is also the distance
/// between rows of sums.
pub const BLOCK_COLUMNS: usize = 64;

/// The sizes that a microkernel works in.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    /// A's rows are padded to a multiple of this.
    pub rows: usize,
    /// The columns in a panel of B, which is `[K / group][lanes][group]`.
    pub lanes: usize,
    pub group: usize,
    /// K is padded with zero weights to a multiple of this.
    pub depth: usize,
}

/// The arguments of a microkernel: `sums[rows, columns] = A[rows, K] × B[K, columns]`.
///
/// A microkernel may read and write all the rows and columns up to its [`Shape`]'s next multiples, and
/// up to the next multiple of 16 columns.
#[derive(Clone, Copy)]
pub struct Tile {
    pub lhs: *const u8,
    /// The bytes from one row of A to the next.
    pub lhs_pitch: usize,
    pub rows: usize,
    pub rhs: *const u8,
    /// The bytes in each panel of B.
    pub panel_bytes: usize,
    /// At most [`BLOCK_COLUMNS`].
    pub columns: usize,
    /// The bits of `i32`.
    pub sums: *mut f32,
}
