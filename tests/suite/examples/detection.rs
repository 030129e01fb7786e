//! From a frame to boxes. `tests/fixtures/detectors.py` describes the models.

use samebits::{Backend, ColorSpace, CpuBackend, Picture, PixelFormat};
use samebits_examples::allocations::counted;
use samebits_examples::detection::report::{Labels, Report};
use samebits_examples::detection::{Detection, Detector, FrameLayout, Settings, draw};
use samebits_onnx::Model;

use super::{assert_fails_with, fixtures};
use crate::alone::in_own_process;
use crate::backends;

const SETTINGS: Settings =
    Settings { score: Some(0.6), overlap: None, max_boxes: 5, input_size: None };

fn model(form: &str) -> Model {
    Model::load(fixtures().join(format!("detect/{form}.onnx"))).unwrap()
}

fn bgr(size: [usize; 2]) -> FrameLayout {
    FrameLayout { size, format: PixelFormat::Bgr, color_space: ColorSpace::default() }
}

/// Black, with a red square and a dimmer blue one beside it, each a cell of the network's input.
fn squares([height, width]: [usize; 2]) -> Vec<u8> {
    let pixel = |at: usize| match (at / width / 16, at % width / 16) {
        (1, 1) => [0, 0, 255],
        (1, 2) => [230, 0, 0],
        _ => [0; 3],
    };
    (0..height * width).flat_map(pixel).collect()
}

fn detect(backend: &dyn Backend, form: &str, size: [usize; 2]) -> Vec<Detection> {
    let mut detector = Detector::new(backend, &model(form), bgr(size), SETTINGS).unwrap();
    detector.detect(&squares(size)).unwrap().collect()
}

#[test]
fn each_form_of_output_gives_the_squares_in_the_frame_s_pixels() {
    // The wide frame is halved and gets a margin of 8, so its boxes reach past its lower edge.
    let forms =
        [("yolo5", 32, 32.0), ("yolo8", 32, 32.0), ("yolo10", 64, 36.0), ("detr", 64, 36.0)];
    for (form, height, bottom) in forms {
        let found = detect(&CpuBackend, form, [height, 64]);
        let places: Vec<_> = found.iter().map(|object| (object.class, object.edges)).collect();
        assert_eq!(
            places,
            [(0, [12.0, 12.0, 36.0, bottom]), (2, [28.0, 12.0, 52.0, bottom])],
            "{form}"
        );
    }
    let expected = detect(&CpuBackend, "yolo8", [32, 64]);
    assert!(expected[0].score == 1.0 && (expected[1].score - 230.0 / 255.0).abs() < 1e-5);
    for named in backends::all() {
        assert_eq!(detect(named.backend.as_ref(), "yolo8", [32, 64]), expected, "{}", named.name);
    }
}

#[test]
fn a_frame_is_read_once_where_it_lies_and_allocates_nothing() {
    in_own_process(|| {
        let mut detector =
            Detector::new(&CpuBackend, &model("yolo8"), bgr([64, 64]), SETTINGS).unwrap();
        let steps = detector.pipeline().steps();
        assert!(
            steps[0].operations() == ["preprocess_frame"]
                && steps[1].operations().contains(&"conv"),
            "{steps:?}"
        );
        let frame = squares([64, 64]);
        let counts = [(); 3].map(|()| counted(|| detector.detect(&frame).unwrap().count()));
        assert!(matches!(counts, [(2, 1..), (2, 0), (2, 0)]), "{counts:?}");
    });
}

#[cfg(feature = "gpu")]
#[test]
fn on_a_gpu_a_frame_is_one_submission() {
    use samebits::internals::gpu_counts;

    let Some(gpu) = crate::gpu::private(samebits::GpuOptions::new()) else { return };
    let mut detector = Detector::new(&gpu, &model("yolo8"), bgr([32, 64]), SETTINGS).unwrap();
    let [submissions, buffers] = gpu_counts(&gpu);
    (0..3).for_each(|_| assert_eq!(detector.detect(&squares([32, 64])).unwrap().count(), 2));
    assert_eq!((gpu_counts(&gpu), gpu.cpu_fallbacks()), ([submissions + 3, buffers], 0));
}

#[test]
fn labels_stay_text_and_boxes_are_drawn_where_they_lie() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("labels.txt");
    std::fs::write(&path, "\u{feff}a \"r\u{e9}d\" one\r\n").unwrap();
    let labels = Labels::read(&path).unwrap();
    let found = [0, 7].map(|class| Detection { edges: [40.0, 2.0, 60.0, 30.0], score: 0.5, class });
    let line: serde_json::Value =
        serde_json::from_str(&Report::default().add(None, &found, &labels).unwrap()).unwrap();
    assert_eq!(line["objects"][0]["label"], "a \"r\u{e9}d\" one");
    assert_eq!(
        line["objects"][1],
        serde_json::json!({"box": [40.0, 2.0, 60.0, 30.0], "score": 0.5, "class": 7})
    );

    let frame = squares([32, 64]);
    let picture = Picture::from_bytes(
        &draw::annotated(&bgr([32, 64]).frame(&frame).unwrap(), &found, &labels).unwrap(),
    )
    .unwrap();
    let at = |y: usize, x: usize| &picture.bytes()[3 * (64 * y + x)..][..3];
    assert_eq!([at(20, 20), at(29, 50), at(20, 55)], [[255, 0, 0], [230, 159, 0], [0; 3]]);
}

#[test]
fn a_model_that_is_no_detector_is_refused() {
    let classifier =
        Model::load(fixtures().join("../../onnx/tests/training/vit/model.onnx")).unwrap();
    assert_fails_with(Detector::new(&CpuBackend, &classifier, bgr([8, 8]), SETTINGS), "expected");
}
