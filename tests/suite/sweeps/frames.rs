//! Frames in, and boxes out.

use samebits::{CpuBackend, IndexTensor, PixelFormat, TensorOps, TypedTensor};

use super::around;
use crate::table::{Case, INTERPOLATIONS, Random};

const FORMATS: [&str; 8] = ["gray", "rgb24", "bgr24", "rgba", "bgra", "nv12", "yuv420p", "yuyv422"];

/// Half of these have padded rows.
fn frame(random: &mut Random, op: &str, [height, width]: [usize; 2]) -> Case {
    let source = random.pick(&FORMATS);
    let case = Case::new(op)
        .set("source", source)
        .set("frame_size", [height, width])
        .set("format", random.pick(&FORMATS[..5]))
        .set("color_space", random.pick(&["bt601", "bt601-full", "bt709", "bt709-full"]));
    if random.coin() {
        let row_stride = 4 * width + random.size(0..=5);
        return case
            .with("bytes", random.bytes(&[2 * (height + 1) * (row_stride + 1)]))
            .set("row_stride", row_stride);
    }
    case.with(
        "bytes",
        random.bytes(&[source.parse::<PixelFormat>().unwrap().frame_bytes(height, width)]),
    )
}

/// With up to three regions, or with none.
fn placed(random: &mut Random, case: Case, frame: [usize; 2]) -> Case {
    let case = case.set("letterbox", random.coin());
    let count = random.size(0..=3);
    let mut region = |_| {
        let [top, left] = frame.map(|side| random.size(0..=side - 1));
        [top, left, random.size(1..=frame[0] - top), random.size(1..=frame[1] - left)]
            .map(|number| number as i32)
    };
    let regions = IndexTensor::from_vec([count, 4], (0..count).flat_map(&mut region).collect());
    if count == 0 { case } else { case.with("regions", regions.unwrap()) }
}

fn warped(random: &mut Random, case: Case) -> Case {
    let shape = [random.size(1..=2), random.size(2..=3), 3];
    let mut matrices: TypedTensor<f64> = CpuBackend.cast(&random.tensor(&shape));
    // The horizon of a perspective then lies within the result at times.
    let scales = [2.0, 2.0, 20.0, 2.0, 2.0, 20.0, 0.1, 0.1, 2.0];
    for matrix in matrices.data_mut().chunks_mut(3 * shape[1]) {
        matrix.iter_mut().zip(scales).for_each(|(entry, scale)| *entry *= scale);
    }
    case.with("matrices", matrices)
        .set("inverse", random.coin())
        .set("replicate_border", random.coin())
}

pub fn resampled(random: &mut Random) -> Vec<Case> {
    let sizes = around(&[2, 4, 8, 16, 32, 64]);
    let mut cases = Vec::new();
    for &width in &sizes {
        let size = [random.size(1..=20), width];
        cases.push(frame(random, "convert_frame", size));
        for (index, &(interpolation, _)) in
            INTERPOLATIONS.iter().chain(&INTERPOLATIONS[..2]).enumerate()
        {
            let sides = [random.pick(&sizes), random.pick(&sizes)];
            let mut case = frame(random, "resample_frame", sides)
                .set("size", size)
                .set("interpolation", interpolation);
            case = case.set("fill", random.bytes(&[4]).into_vec());
            if random.coin() {
                let channels = case
                    .option::<String>("format")
                    .parse::<PixelFormat>()
                    .unwrap()
                    .frame_bytes(1, 1);
                let [mean, std] =
                    [(); 2].map(|()| random.uniform(&[channels], 0.1..0.9).into_vec());
                case = case.for_op("preprocess_frame").set("mean", mean).set("std", std);
            }
            cases.push(if index < INTERPOLATIONS.len() {
                placed(random, case, sides)
            } else {
                warped(random, case)
            });
        }
        let case = placed(
            random,
            Case::new("boxes_in_frame").set("size", size).set("frame_size", [90, 70]),
            [90, 70],
        );
        let images = case.inputs.get("regions").map_or(1, |regions| regions.shape()[0]);
        cases.push(case.with(
            "boxes",
            random.boxes_within(images * width, 30.0).reshape([images, width, 4]).unwrap(),
        ));
    }
    // More taps than a GPU takes in one pass, and the longest side.
    for (sides, size) in [([301, 410], [2, 1]), ([2, 32_768], [1, 1]), ([32_768, 1], [3, 2])] {
        cases.push(
            frame(random, "resample_frame", sides).set("size", size).set("interpolation", "area"),
        );
    }
    cases
}

pub fn suppressed(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    // The last has more rounds than a GPU takes in one dispatch.
    for count in around(&[2, 8, 16, 64, 256, 512]).into_iter().chain([2300]) {
        let images = if count > 1000 { 1 } else { random.size(1..=2) };
        let shape = if random.coin() || count > 1000 {
            vec![images, count]
        } else {
            vec![images, 2, count]
        };
        let scores =
            if random.coin() { random.tensor(&shape) } else { random.whole_numbers(&shape, 5) };
        let boxes = random.boxes_within(images * count, 50.0).reshape([images, count, 4]).unwrap();
        let case = Case::new("batched_nms").with("boxes", boxes.clone()).with("scores", scores);
        let case = case.set(
            "iou_threshold",
            if count > 1000 { 0.75 } else { random.pick(&[0.0, 0.25, 0.6, 1.0]) },
        );
        cases.push(case.clone().with("classes", random.indices(&[images, count], 3)));
        cases.push(
            case.set("max_boxes", random.size(0..=count))
                .set("score_threshold", random.pick(&[-2.0, 0.0, 0.9])),
        );
        let mut indices = random.indices(&[images, 3, 5], count + 1);
        indices.data_mut().iter_mut().for_each(|index| *index -= 1);
        cases.push(Case::new("take_kept").with("values", boxes).with("indices", indices));
    }
    cases
}
