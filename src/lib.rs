//! Kernels that give the same bits everywhere.
