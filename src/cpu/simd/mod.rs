//! Vectors of the widest kind that this processor has, chosen at run time.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx512;
mod dot_products;
mod lane;
mod portable;

use std::fmt;

pub use lane::{Lane, WideVector};

use crate::plan::Arithmetic;

/// The most lanes that any instruction set has. Scratch rows are padded to a multiple of it.
pub const WIDEST: usize = 16;

/// Proof that the processor has an instruction set, and the way to move its vectors of one lane type.
pub trait Simd: Copy + Send + Sync {
    type Lane: Lane;
    type Vector: Arithmetic;

    const LANES: usize;
    /// NR in vectors: how wide the microkernel's tile of six rows can be, and still leave registers for its
    /// operands.
    const NR_VECTORS: usize;

    /// Whether a multiply-add can take one of four lanes of a register as its factor, as NEON's can.
    const MULTIPLIES_BY_LANE: bool = false;

    /// Compiles `body` for this instruction set. Whatever it calls must be `#[inline(always)]`.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, value: Self::Lane) -> Self::Vector;

    /// # Safety
    /// `LANES` values at `source` can be read.
    unsafe fn read(self, source: *const Self::Lane) -> Self::Vector;

    /// # Safety
    /// `LANES` values at `target` can be written.
    unsafe fn write(self, target: *mut Self::Lane, vector: Self::Vector);

    /// Reads up to `count` values. The other lanes are zero.
    ///
    /// # Safety
    /// `count.min(LANES)` values at `source` can be read.
    unsafe fn read_some(self, source: *const Self::Lane, count: usize) -> Self::Vector;

    /// # Safety
    /// `count.min(LANES)` values at `target` can be written.
    unsafe fn write_some(self, target: *mut Self::Lane, count: usize, vector: Self::Vector);

    /// `a[0], b[0], a[1], b[1], …`
    fn interleave(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];

    /// The inverse of [`interleave`](Self::interleave).
    fn deinterleave(self, low: Self::Vector, high: Self::Vector) -> [Self::Vector; 2];

    /// Moves lane `i + by` to lane `i`, for `by` a power of two under `LANES` and `i < by`.
    fn slide_down(self, vector: Self::Vector, by: usize) -> Self::Vector;

    /// Lane `LANE` in every lane. It is for instruction sets with [`MULTIPLIES_BY_LANE`](Self::MULTIPLIES_BY_LANE).
    #[inline(always)]
    fn splat_lane<const LANE: usize>(self, vector: Self::Vector) -> Self::Vector {
        self.splat(self.lanes(vector)[LANE])
    }

    /// All bits clear.
    #[inline(always)]
    fn zero(self) -> Self::Vector {
        self.splat(Self::Lane::default())
    }

    /// The first vector's worth of `source`, with zeros after its end.
    #[inline(always)]
    fn load(self, source: &[Self::Lane]) -> Self::Vector {
        // SAFETY: no more is read than the slice holds.
        unsafe { self.read_some(source.as_ptr(), source.len()) }
    }

    /// Stores as many lanes as `target` has room for.
    #[inline(always)]
    fn store(self, target: &mut [Self::Lane], vector: Self::Vector) {
        // SAFETY: no more is written than the slice holds.
        unsafe { self.write_some(target.as_mut_ptr(), target.len(), vector) }
    }

    #[inline(always)]
    fn lanes(self, vector: Self::Vector) -> [Self::Lane; WIDEST] {
        let mut lanes = [Self::Lane::default(); WIDEST];
        self.store(&mut lanes, vector);
        lanes
    }
}

/// An instruction set: its vectors of 32-bit lanes, and the same registers as 64-bit lanes.
pub trait Isa: Simd<Lane = f32> {
    type Wide: WideVector<Words = Self::Vector>;

    /// [`write`](Simd::write) past the caches, where that can be done.
    ///
    /// # Safety
    /// As for `write`. `target` is aligned to a vector, and [`finish_streaming`] is called before that
    /// memory is used again.
    #[inline(always)]
    unsafe fn stream(self, target: *mut f32, vector: Self::Vector) {
        // SAFETY: `stream` requires all that `write` does.
        unsafe { self.write(target, vector) }
    }

    /// Each of the first `LANES` bytes as an integer.
    fn widen(self, bytes: &[u8]) -> Self::Vector;

    /// [`widen`](Self::widen) of up to a vector's worth. The other lanes are zero.
    #[inline(always)]
    fn widen_some(self, bytes: &[u8]) -> Self::Vector {
        if bytes.len() >= Self::LANES {
            return self.widen(bytes);
        }
        let mut padded = [0; WIDEST];
        padded[..bytes.len()].copy_from_slice(bytes);
        self.widen(&padded)
    }

    /// Stores lanes that each fit a byte, as many as `target` has room for.
    fn narrow(self, target: &mut [u8], vector: Self::Vector);

    /// In each lane, the lane of `vector` that the low bits of `lanes` number. It is for vectors of eight lanes or more.
    #[inline(always)]
    fn shuffle(self, _vector: Self::Vector, _lanes: Self::Vector) -> Self::Vector {
        unreachable!("this instruction set has no shuffle")
    }

    /// In each lane, the sum of the products of its two `i16`.
    #[inline(always)]
    fn pair_products(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        let sign = a.constant(0x8000);
        let low_half = a.constant(0xffff);
        let mut sum = a.constant(0);
        for (a, b) in [(a.and(low_half), b.and(low_half)), (a.shift_right(16), b.shift_right(16))] {
            sum = sum.int_add(a.xor(sign).int_sub(sign).int_mul(b.xor(sign).int_sub(sign)));
        }
        sum
    }

    /// Whether the processor has instructions for [`dot_products`](Self::dot_products).
    #[inline(always)]
    fn has_dot_products(self) -> bool {
        false
    }

    /// Adds to each lane of the sums the four products of its bytes. It takes the left operand, the right
    /// one and the sums. The right bytes are signed, and so are the left ones if [`SIGNED_DOT_PRODUCTS`].
    ///
    /// # Safety
    /// [`has_dot_products`](Self::has_dot_products) holds.
    #[inline(always)]
    unsafe fn dot_products(self, _: [Self::Vector; 3]) -> Self::Vector {
        unreachable!("this instruction set has no dot products")
    }
}

/// Arm's instruction multiplies two signed bytes, and x86's an unsigned by a signed one.
pub const SIGNED_DOT_PRODUCTS: bool = cfg!(target_arch = "aarch64");

/// Asks for the cache line at `address`, which need not be valid, to be brought to level 2.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// The same pointer, which the compiler then has to keep in a register of its own.
#[inline(always)]
pub fn opaque<T>(pointer: *const T) -> *const T {
    #[cfg(target_arch = "x86_64")]
    let pointer = {
        let mut address = pointer.addr();
        // SAFETY: it has no instructions.
        unsafe {
            std::arch::asm!("/* {0} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags));
        }
        pointer.with_addr(address)
    };
    pointer
}

/// Orders what [`Isa::stream`] has written before whatever follows.
#[inline(always)]
pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// One [`Isa`], as a value.
#[derive(Clone, Copy, Debug)]
pub enum Vectors {
    Baseline(portable::Portable<portable::Baseline>),
    #[cfg(target_arch = "x86_64")]
    Avx2(portable::Portable<fearless_simd::Avx2>),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
}

/// Evaluates `$body` with `$isa` bound to the [`Isa`] in `$vectors`, compiled for it.
macro_rules! dispatch {
    // With `$simd` bound to its [`Simd`] for lanes of `$lane`.
    ($vectors:expr, $lane:ty, |$simd:ident| $body:expr) => {
        $crate::cpu::simd::dispatch!($vectors, |isa| {
            let $simd = <$lane as $crate::cpu::simd::Lane>::simd(isa);
            $body
        })
    };
    ($vectors:expr, |$isa:ident| $body:expr) => {
        match $vectors {
            $crate::cpu::simd::Vectors::Baseline($isa) => $crate::cpu::simd::enter!($isa, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Vectors::Avx2($isa) => $crate::cpu::simd::enter!($isa, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Vectors::Avx512($isa) => $crate::cpu::simd::enter!($isa, $body),
        }
    };
}

/// [`Simd::enter`] without the ceremony.
macro_rules! enter {
    ($isa:ident, $body:expr) => {
        $crate::cpu::simd::Simd::enter(
            $isa,
            #[inline(always)]
            move || $body,
        )
    };
}

pub(crate) use {dispatch, enter};

impl Vectors {
    /// What this processor has, narrowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let all = [
            Some(Self::Baseline(portable::baseline())),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(|simd| Self::Avx2(portable::Portable(simd))),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Avx512),
        ];
        all.into_iter().flatten()
    }

    pub fn widest() -> Self {
        Self::available().last().expect("the baseline is always there")
    }

    pub fn instruction_set(self) -> InstructionSet {
        match self {
            Self::Baseline(_) => portable::BASELINE,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => InstructionSet::Avx2,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => InstructionSet::Avx512,
        }
    }

    pub fn has_dot_products(self) -> bool {
        dispatch!(self, |isa| isa.has_dot_products())
    }

    pub fn lanes(self) -> usize {
        fn of<I: Isa>(_: I) -> usize {
            I::LANES
        }
        dispatch!(self, |isa| of(isa))
    }

    /// NR: the columns of the GEMM microkernel's tile.
    pub fn nr(self) -> usize {
        fn of<I: Isa>(_: I) -> usize {
            I::LANES * I::NR_VECTORS
        }
        dispatch!(self, |isa| of(isa))
    }
}

/// A family of vector instructions that the CPU kernels are compiled for. All give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstructionSet {
    /// No vector instructions.
    Scalar,
    /// Every x86-64 processor. Fused multiply-add is emulated, which is slow.
    Sse2,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512 F, BW, DQ and VL: Skylake servers, Zen 4 and later.
    Avx512,
    /// 64-bit Arm.
    Neon,
    /// WebAssembly's 128-bit vectors. Fused multiply-add is emulated.
    Simd128,
}

impl InstructionSet {
    /// The sets that this processor can run, narrowest first. Backends take the last.
    ///
    /// ```
    /// assert!(!samebits::InstructionSet::available().is_empty());
    /// ```
    pub fn available() -> Vec<Self> {
        Vectors::available().map(Vectors::instruction_set).collect()
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
