//! What the golden cases and the sweeps do not show of frames: their layouts, their limits, and regions
//! that move in a pipeline.

use samebits::*;

use crate::backends;
use crate::table::Random;

fn rgb(frame: Result<Frame, KernelError>) -> Vec<u8> {
    CpuBackend.convert_frame(&frame.unwrap(), PixelFormat::Rgb).unwrap().into_vec()
}

/// `rows`, each followed by 0xAA up to `stride`, but for the last.
fn padded<'a>(rows: impl Iterator<Item = (&'a [u8], usize)>) -> Vec<u8> {
    let (mut bytes, mut next) = (Vec::new(), 0);
    for (row, stride) in rows {
        bytes.resize(next, 0xaa);
        bytes.extend(row);
        next += stride;
    }
    bytes
}

#[test]
fn odd_sides_padded_rows_and_separate_planes_hold_the_same_picture() {
    let [y, u, v] =
        [[4, 6], [2, 3], [2, 3]].map(|shape| Random::new(shape[0] as u64).bytes(&shape).into_vec());
    let v: Vec<u8> = v.iter().map(|level| !level).collect();
    let even = rgb(Frame::new(&[&y[..], &u, &v].concat(), PixelFormat::I420, 4, 6));
    let expected: Vec<u8> = even.chunks(18).take(3).flat_map(|row| &row[..15]).copied().collect();

    let luma = || y.chunks(6).take(3).map(|row| &row[..5]);
    let uv: Vec<u8> = u.iter().zip(&v).flat_map(|(&u, &v)| [u, v]).collect();
    let dense = luma().collect::<Vec<_>>().concat();
    assert_eq!(rgb(Frame::new(&[&dense[..], &u, &v].concat(), PixelFormat::I420, 3, 5)), expected);
    assert_eq!(rgb(Frame::new(&[&dense[..], &uv].concat(), PixelFormat::Nv12, 3, 5)), expected);
    let nv12 = padded(luma().chain(uv.chunks(6)).map(|row| (row, 8)));
    assert_eq!(rgb(Frame::strided(&nv12, PixelFormat::Nv12, 3, 5, 8)), expected);
    assert!(Frame::strided(&nv12[..nv12.len() - 1], PixelFormat::Nv12, 3, 5, 8).is_err());
    let i420 = padded(
        luma().map(|row| (row, 8)).chain(u.chunks(3).chain(v.chunks(3)).map(|row| (row, 4))),
    );
    assert_eq!(rgb(Frame::strided(&i420, PixelFormat::I420, 3, 5, 8)), expected);
    let planes = [((&y).into(), 6), ((&u).into(), 3), ((&v).into(), 3)];
    assert_eq!(rgb(Frame::from_planes(&planes, PixelFormat::I420, 3, 5)), expected);
    let pair =
        |at: usize| [y[2 * at], u[at / 6 * 3 + at % 3], y[2 * at + 1], v[at / 6 * 3 + at % 3]];
    assert_eq!(
        rgb(Frame::new(&Vec::from_iter((0..9).flat_map(pair)), PixelFormat::Yuyv, 3, 5)),
        expected
    );
    let crop = Pixels::new(&even, 4, 6, 3).unwrap().crop(0, 0, 3, 5).unwrap();
    assert_eq!(rgb(Frame::from_pixels(crop, PixelFormat::Rgb)), expected);
}

#[track_caller]
fn assert_says<T>(outcome: Result<T, KernelError>, cause: &str) {
    let message = outcome.err().expect("an error").to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}

#[test]
fn bad_frames_and_options_are_refused_with_the_cause() {
    let bytes = [0_u8; 24];
    assert_says(Frame::new(&bytes, PixelFormat::Nv12, 4, 6), "36 bytes");
    assert_says(Frame::strided(&bytes, PixelFormat::Rgb, 2, 4, 11), "at least 12");
    assert_says(Frame::strided(&bytes, PixelFormat::Gray, 0, 4, 4), "1 to 32768");
    assert_says(Frame::from_planes(&[((&bytes).into(), 4)], PixelFormat::Nv12, 4, 4), "2 for Nv12");
    assert_says(
        Frame::from_pixels(Pixels::new(&bytes, 2, 4, 3).unwrap(), PixelFormat::Bgra),
        "3 interleaved",
    );
    assert_says("nv21".parse::<PixelFormat>(), "nv12");
    let (frame, options) =
        (Frame::new(&bytes, PixelFormat::Gray, 4, 6).unwrap(), FrameOptions::new(2, 2));
    let [flat, endless] =
        [1.0, f64::INFINITY].map(|entry| TypedTensor::filled([2, 3], entry).unwrap());
    for (options, cause) in [
        (options.format(PixelFormat::Nv12), "Nv12"),
        (FrameOptions::new(0, 2), "1 to 32768"),
        (options.replicate_border(true), "for a warp"),
        (options.mapping(Mapping::Warp(&flat)), "have an inverse"),
        (options.mapping(Mapping::InverseWarp(&endless)), "finite"),
        (options.mapping(Mapping::InverseWarp(&flat)).interpolation(Interpolation::Area), "`Area`"),
    ] {
        assert_says(CpuBackend.resample_frame(&frame, &options), cause);
    }
    let boxes = Tensor::zeros([1, 4]).unwrap();
    assert_says(
        CpuBackend.boxes_in_frame(&boxes, [4, 6], &options.mapping(Mapping::Warp(&flat))),
        "a warp",
    );
}

#[test]
fn one_pass_follows_a_region_that_moves_and_grows_and_refuses_one_that_strays()
-> Result<(), KernelError> {
    let (mean, std) = ([0.4, 0.5, 0.6], [0.2, 0.3, 0.4]);
    let options = FrameOptions::new(16, 16).mapping(Mapping::Letterbox).fill([114; 3]);
    let recorder = Recorder::new();
    let (bytes, region): (ByteTensor, _) =
        (recorder.input("frame", [45, 40])?, recorder.input("region", [4])?);
    let frame = Frame::new(&bytes, PixelFormat::Nv12, 30, 40)?;
    recorder.output(
        "input",
        &recorder.preprocess_frame(&frame, &options.regions(&region), &mean, &std)?,
    )?;
    let graph = recorder.finish();
    for named in backends::all() {
        let pipeline = graph.compile(named.backend.as_ref())?;
        assert_eq!(
            pipeline.steps().iter().filter(|step| step.to_string().contains("f32")).count(),
            1
        );
        assert!(pipeline.arena_bytes() < 16 * 16 * 4, "no picture lies between the steps");
        let (mut workspace, mut input) = (pipeline.workspace()?, Tensor::zeros([1, 16, 16, 3])?);
        for (seed, region) in (0..).zip([[0, 0, 30, 40], [3, 7, 5, 9], [1, 39, 29, 1]]) {
            let bytes = Random::new(seed).bytes(&[45, 40]).into_vec();
            for stray in [[-1, 0, 2, 2], [0, 0, 0, 2], [1, 0, 30, 2], [0, 1, 2, i32::MAX]] {
                assert_says(
                    workspace
                        .run(&[bytes[..].into(), stray[..].into()], &mut [(&mut input).into()]),
                    "within the frame",
                );
            }
            workspace.run(&[bytes[..].into(), region[..].into()], &mut [(&mut input).into()])?;

            let whole = rgb(Frame::new(&bytes, PixelFormat::Nv12, 30, 40));
            let [top, left, height, width] = region.map(|number: i32| number as usize);
            let crop = Frame::from_pixels(
                Pixels::new(&whole, 30, 40, 3)?.crop(top, left, height, width)?,
                PixelFormat::Rgb,
            )?;
            let boxed = CpuBackend.resample_frame(&crop, &options)?.reshape([16, 16, 3])?;
            let in_steps =
                CpuBackend.normalize_pixels(Pixels::from_tensor(&boxed)?, &mean, &std)?;
            assert!(input.same_bits(&in_steps), "{}: {region:?}", named.name);
        }
    }
    Ok(())
}
