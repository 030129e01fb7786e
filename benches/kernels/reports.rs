//! The tables that `cargo bench` prints.

use std::hint::black_box;

use anyhow::{Result, ensure};
use samebits::{CpuBackend, Tensor, TypedTensor};
use samebits_testing::blas::Blas;
use samebits_testing::compare::{Tolerance, close};
use samebits_testing::table::{self, Case, Value};

use crate::ceilings::{COPY_TRAFFIC, Ceilings, large_copy};
use crate::engine::Engine;
use crate::layers::{Layer, Work};
use crate::timing;

/// From here up a layer is large enough that a second thread should nearly halve its time.
const LARGE_FLOPS: f64 = 2e8;

fn heading(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| Layer | {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
}

/// Runs the case, and refuses to time an engine whose outputs are not `CpuBackend`'s.
fn checked_work(engine: &Engine, case: &Case) -> Result<Work> {
    let outputs = table::run(engine.backend(), case)?;
    let expected = table::run(&CpuBackend, case)?;
    let same = outputs.iter().map(Value::bytes).eq(expected.iter().map(Value::bytes));
    ensure!(same, "{}: {engine} and CpuBackend give different bits", case.name);
    Ok(Work::of(case, &outputs))
}

/// Each layer's rate, in terms of the ceiling that limits it more.
pub fn throughput(engine: &Engine, layers: &[Layer]) -> Result<()> {
    let Ceilings { flops_per_second, bytes_per_second, instructions } = Ceilings::measure(engine)?;
    println!(
        "Ceilings: {:.1} GFLOP/s ({instructions}) and {:.1} GB/s (a large copy, read plus written; \
         a layer that fits in cache can pass it).",
        flops_per_second / 1e9,
        bytes_per_second / 1e9,
    );
    heading(&engine.to_string(), &["ms", "Rate", "Of ceiling"]);
    let mut copy = large_copy(engine.threads());
    for layer in layers {
        let case = layer.case()?;
        let Work { flops, bytes } = checked_work(engine, &case)?;
        let call = || engine.call(&case);
        let (seconds, amount, unit, ceiling) =
            if flops / flops_per_second > bytes / bytes_per_second {
                (timing::seconds(call)?, flops, "GFLOP/s", flops_per_second)
            } else if bytes < COPY_TRAFFIC / 2.0 {
                (timing::seconds(call)?, bytes, "GB/s", bytes_per_second)
            } else {
                // Main memory's rate drifts with the neighbours' load, so the copy takes turns with the layer.
                let pair = timing::paired(call, &mut copy)?;
                (pair.first, bytes, "GB/s", COPY_TRAFFIC * pair.ratio / pair.first)
            };
        let rate = amount / seconds;
        let ms = seconds * 1e3;
        let giga = rate / 1e9;
        let percent = 100.0 * rate / ceiling;
        println!("| {} | {ms:.3} | {giga:.1} {unit} | {percent:.0}% |", case.name);
    }
    Ok(())
}

/// Each layer's time on a GPU, from the call to the end of its work, with the inputs on the device.
pub fn latency(engine: &Engine, layers: &[Layer]) -> Result<()> {
    heading(&engine.to_string(), &["ms", "GFLOP/s", "GB/s"]);
    for layer in layers {
        let case = layer.case()?;
        let Work { flops, bytes } = checked_work(engine, &case)?;
        let ns = timing::seconds(|| engine.call(&case))? * 1e9;
        println!("| {} | {:.3} | {:.0} | {:.0} |", case.name, ns / 1e6, flops / ns, bytes / ns);
    }
    Ok(())
}

pub fn against_matrixmultiply(engine: &Engine, layers: &[Layer]) -> Result<()> {
    let engine = engine.with_threads(1)?;
    for (index, layer) in layers.iter().filter(|layer| layer.op() == "matmul_2d").enumerate() {
        if index == 0 {
            let columns = ["Ours, ms", "matrixmultiply, ms", "Ratio", "Ratio with rhs reused"];
            heading("Against matrixmultiply, one thread", &columns);
        }
        let case = layer.case()?;
        let lhs = case.tensor("lhs");
        let rhs = case.tensor("rhs");
        let ours = engine.backend().matmul_2d(lhs, rhs)?;
        let mut product = vec![0.0; ours.len()];
        f32::gemm(lhs, rhs, &mut product);
        // Without FMA, matrixmultiply rounds differently.
        let agree = ours.data().iter().zip(&product).all(|(a, b)| (a - b).abs() < 1e-3);
        ensure!(agree, "{}: our product is not matrixmultiply's", case.name);

        let mut theirs = || {
            f32::gemm(lhs, rhs, black_box(&mut product));
            Ok(())
        };
        // matrixmultiply packs on every call. Writing to our operand drops its cached packed
        // copy, so we pack on every call too.
        let mut written = Tensor::from_vec(rhs.shape(), rhs.data().to_vec())?;
        let packing_each_time = || {
            black_box(written.data_mut());
            black_box(engine.backend().matmul_2d(lhs, &written)?);
            Ok(())
        };
        let fresh = timing::paired(packing_each_time, &mut theirs)?;
        let reused = timing::paired(|| engine.call(&case), &mut theirs)?;
        let our_ms = fresh.first * 1e3;
        let their_ms = fresh.second * 1e3;
        println!(
            "| {} | {our_ms:.3} | {their_ms:.3} | {:.2} | {:.2} |",
            case.name, fresh.ratio, reused.ratio
        );
    }
    Ok(())
}

/// The same for `f64` and complex matrices, which neither side keeps packed.
pub fn wide_against_matrixmultiply(engine: &Engine, layers: &[Layer]) -> Result<()> {
    fn row<T: Blas>(engine: &Engine, case: &Case, lhs: &TypedTensor<T>) -> Result<()>
    where
        Value: From<TypedTensor<T>>,
    {
        let rhs = case.typed("rhs");
        let mut product = TypedTensor::zeros([lhs.shape()[0], rhs.shape()[1]])?;
        let times = timing::paired(
            || engine.call(case),
            || {
                T::gemm(lhs, rhs, black_box(product.data_mut()));
                Ok(())
            },
        )?;
        let tolerance = Tolerance { relative: 0.0, of_largest: 1e-5 };
        close(table::run(engine.backend(), case), &[product.into()], tolerance)
            .map_err(anyhow::Error::msg)?;
        println!(
            "| {} | {:.3} | {:.3} | {:.2} |",
            case.name,
            times.first * 1e3,
            times.second * 1e3,
            times.ratio
        );
        Ok(())
    }

    let engine = &engine.with_threads(1)?;
    for (index, layer) in layers.iter().filter(|layer| layer.op() == "dot").enumerate() {
        if index == 0 {
            heading(
                "Wide types against matrixmultiply, one thread",
                &["Ours, ms", "matrixmultiply, ms", "Ratio"],
            );
        }
        let case = &layer.case()?;
        match case.input("lhs") {
            Value::F64(lhs) => row(engine, case, lhs)?,
            Value::C64(lhs) => row(engine, case, lhs)?,
            Value::C128(lhs) => row(engine, case, lhs)?,
            _ => {}
        }
    }
    Ok(())
}

/// For each `conv/X` that has rows for both gradients, their time together over its own.
pub fn gradients_against_forward(engine: &Engine, layers: &[Layer]) -> Result<()> {
    let mut started = false;
    for layer in layers {
        let Some(label) = layer.name().strip_prefix("conv/") else { continue };
        let row = |op| layers.iter().find(|layer| layer.name() == format!("{op}/{label}"));
        let (Some(input), Some(weight)) = (row("conv_input_backward"), row("conv_weight_backward"))
        else {
            continue;
        };
        if !std::mem::replace(&mut started, true) {
            heading("Gradients against forward", &["Forward, ms", "Both gradients, ms", "Ratio"]);
        }
        let forward = layer.case()?;
        let gradients = [input.case()?, weight.case()?];
        let both = || gradients.iter().try_for_each(|case| engine.call(case));
        let times = timing::paired(both, || engine.call(&forward))?;
        let forward_ms = times.second * 1e3;
        let both_ms = times.first * 1e3;
        println!("| {} | {forward_ms:.3} | {both_ms:.3} | {:.2} |", forward.name, times.ratio);
    }
    Ok(())
}

pub fn two_threads_against_one(engine: &Engine, layers: &[Layer]) -> Result<()> {
    let one = engine.with_threads(1)?;
    let two = engine.with_threads(2)?;
    let mut started = false;
    for layer in layers.iter().filter(|layer| matches!(layer.op().as_str(), "conv" | "matmul_2d")) {
        let case = layer.case()?;
        if checked_work(&two, &case)?.flops < LARGE_FLOPS {
            continue;
        }
        if !std::mem::replace(&mut started, true) {
            heading("Two threads against one", &["One, ms", "Two, ms", "Speed-up"]);
        }
        let times = timing::paired(|| one.call(&case), || two.call(&case))?;
        let one_ms = times.first * 1e3;
        let two_ms = times.second * 1e3;
        println!("| {} | {one_ms:.3} | {two_ms:.3} | {:.2} |", case.name, times.ratio);
    }
    Ok(())
}
