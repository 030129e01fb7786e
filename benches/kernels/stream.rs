//! `cargo bench -- stream --backend gpu`: how far the transfers of 1080p frames hide behind the work on them.

use anyhow::{Result, ensure};
use samebits::{Backend, ByteTensor, ConvOptions, Pipeline, Recorder, Tensor, TensorOps};
use samebits_testing::table::Random;

use crate::engine::Engine;
use crate::timing;

const FRAME: [usize; 4] = [1, 1080, 1920, 3];
const FRAMES: usize = 20;
const WIDTH: usize = 16;

/// From a frame to a frame, through so many convolutions of 3×3.
fn filter(engine: &Engine, layers: usize) -> Result<Pipeline> {
    let (recorder, random) = (Recorder::new(), &mut Random::new(0));
    let mut x: Tensor = recorder.cast::<u8, f32>(&recorder.input("frame", FRAME)?);
    for layer in 1..=layers {
        let shape = [3, 3, x.shape()[3], if layer == layers { 3 } else { WIDTH }];
        let kernel = random.uniform(&shape, -0.1..0.12);
        x = recorder.relu(&recorder.conv(&x, &kernel, None, &ConvOptions::new().padding(1))?);
    }
    recorder.output("filtered", &recorder.cast::<f32, u8>(&x))?;
    Ok(recorder.finish().compile(engine.backend())?)
}

/// The milliseconds for each frame.
fn per_frame(mut frames: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = (0..7).map(|_| timing::turn(&mut frames, 1)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2] * 1e3 / FRAMES as f64)
}

/// With two frames in flight.
fn streamed(pipeline: &Pipeline, frame: &[u8], out: &mut [u8]) -> Result<f64> {
    let mut workspaces = [pipeline.workspace()?, pipeline.workspace()?];
    per_frame(|| {
        for turn in 0..=FRAMES {
            if turn < FRAMES {
                workspaces[turn % 2].submit(&[frame.into()])?;
            }
            if turn > 0 {
                workspaces[(turn - 1) % 2].wait(&mut [(&mut *out).into()])?;
            }
        }
        Ok(())
    })
}

pub fn report(engine: &Engine) -> Result<()> {
    let frame: ByteTensor = Random::new(1).bytes(&FRAME);
    let mut out = vec![0_u8; frame.len()];
    let mut one_by_one = |pipeline: &Pipeline| {
        let mut workspace = pipeline.workspace()?;
        per_frame(|| {
            (0..FRAMES).try_for_each(|_| {
                Ok(workspace.run(&[frame.data().into()], &mut [(&mut out[..]).into()])?)
            })
        })
    };
    let transfers = one_by_one(&filter(engine, 0)?)?;
    println!("## {engine}\n\nA frame's transfers take {transfers:.2} ms.\n");
    println!(
        "| Layers | Work, ms | One by one, ms | Streamed, ms | Over the slower part |\n|---|--:|--:|--:|--:|"
    );
    for layers in [2, 4, 8] {
        let pipeline = filter(engine, layers)?;
        let mut workspace = pipeline.workspace()?;
        let resident: ByteTensor = engine.backend().cast(&engine.backend().cast::<u8, f32>(&frame));
        let work = per_frame(|| {
            (0..FRAMES)
                .try_for_each(|_| workspace.run_on_device(&[(&resident).into()]).map(drop))?;
            engine.synchronize()
        })?;
        let mut result = vec![0; frame.len()];
        let stream = streamed(&pipeline, frame.data(), &mut result)?;
        ensure!(
            workspace.run_on_device(&[(&resident).into()])?.get::<u8>(0)?.data() == result,
            "the stream gives other bytes"
        );
        println!(
            "| {layers} | {work:.2} | {:.2} | {stream:.2} | {:.2} |",
            one_by_one(&pipeline)?,
            stream / work.max(transfers)
        );
    }
    Ok(())
}
