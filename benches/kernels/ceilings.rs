//! This machine's roofline: its peak FMA rate and its memory bandwidth.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::thread;

use anyhow::Result;
use samebits::InstructionSet;

use crate::engine::Engine;
use crate::timing;

const COPY_BYTES: usize = 64 << 20;
/// What [`large_copy`] reads and writes.
pub const COPY_TRAFFIC: f64 = 2.0 * COPY_BYTES as f64;
/// Enough independent chains to fill two pipes of latency five, and few enough for 16 registers.
const CHAINS: usize = 12;
const STEPS: usize = 1 << 22;

pub struct Ceilings {
    pub flops_per_second: f64,
    /// Counts each byte twice, once read and once written.
    pub bytes_per_second: f64,
    /// The instructions that the arithmetic loop used.
    pub instructions: &'static str,
}

impl Ceilings {
    pub fn measure(engine: &Engine) -> Result<Self> {
        let threads = engine.threads();
        let (instructions, lanes, spin) = widest_loop(engine.instruction_set());
        let spin_seconds = timing::seconds(|| in_parallel(0..threads, |_| spin()))?;

        let copy_seconds = timing::seconds(large_copy(threads))?;

        Ok(Self {
            flops_per_second: flops(threads * lanes) / spin_seconds,
            bytes_per_second: COPY_TRAFFIC / copy_seconds,
            instructions,
        })
    }
}

fn flops(lanes: usize) -> f64 {
    2.0 * (lanes * CHAINS) as f64 * STEPS as f64
}

/// The peak FMA rate over one short turn, so that it can be measured alternately with a layer.
pub fn flops_in_one_turn(engine: &Engine) -> Result<f64> {
    let threads = engine.threads();
    let (_, lanes, spin) = widest_loop(engine.instruction_set());
    Ok(flops(threads * lanes) / timing::turn(&mut || in_parallel(0..threads, |_| spin()), 4)?)
}

pub fn large_copy(threads: usize) -> impl timing::Call {
    let source = vec![1u8; COPY_BYTES];
    let mut target = vec![2u8; COPY_BYTES];
    let share = COPY_BYTES.div_ceil(threads);
    move || {
        let shares = target.chunks_mut(share).zip(source.chunks(share));
        in_parallel(shares, |(to, from)| black_box(to).copy_from_slice(from))
    }
}

fn in_parallel<T: Send>(items: impl Iterator<Item = T>, work: impl Fn(T) + Sync) -> Result<()> {
    thread::scope(|scope| {
        for item in items {
            thread::Builder::new().spawn_scoped(scope, || work(item))?;
        }
        Ok(())
    })
}

/// Inlined so that `step` is compiled with the caller's target features.
#[inline(always)]
fn run_chains<V: Copy>(half: V, step: impl Fn(V, V) -> V) {
    let (half, mut chains) = black_box((half, [half; CHAINS]));
    for _ in 0..STEPS {
        for chain in &mut chains {
            *chain = step(*chain, half);
        }
    }
    black_box(chains);
}

/// The name, the lanes and the loop of the widest multiply-add that this CPU has, up to `limit`'s.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn widest_loop(limit: Option<InstructionSet>) -> (&'static str, usize, fn()) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_mm256_fmadd_ps, _mm256_set1_ps, _mm512_fmadd_ps, _mm512_set1_ps};

        #[target_feature(enable = "avx512f")]
        fn avx512() {
            run_chains(_mm512_set1_ps(0.5), |x, half| _mm512_fmadd_ps(x, half, half));
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2() {
            run_chains(_mm256_set1_ps(0.5), |x, half| _mm256_fmadd_ps(x, half, half));
        }

        if is_x86_feature_detected!("avx512f")
            && matches!(limit, None | Some(InstructionSet::Avx512))
        {
            // SAFETY: the feature was detected just above.
            return ("AVX-512 FMA", 16, || unsafe { avx512() });
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: both features were detected just above.
            return ("AVX2 FMA", 8, || unsafe { avx2() });
        }
    }
    ("128-bit vectors", 8, portable)
}

/// Two vectors a chain, because Arm cores have up to four pipes.
fn portable() {
    run_chains([0.5f32; 8], |x, half| {
        std::array::from_fn(|i| match cfg!(target_arch = "aarch64") {
            true => half[i].mul_add(half[i], x[i]),
            false => x[i] * half[i] + half[i],
        })
    });
}
