"""Other people's libraries, unchanged, on ONNX Runtime and then on us."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

PROGRAMS = {
    "rapidocr": """
        from PIL import Image
        from rapidocr import RapidOCR
        from skimage import data
        page = RapidOCR()(Image.fromarray(data.page()).resize((1152, 573)).convert("RGB"))
        assert "Region-based segmentation" in page.txts, page.txts
        words, numbers = page.txts, page.scores
    """,
    "magika": """
        import json, this, skimage
        from magika import Magika
        paths = [json.__file__, this.__file__, skimage.data_dir + "/rocket.jpg"]
        found = Magika().identify_paths(paths)
        words, numbers = [str(each.output.label) for each in found], [each.score for each in found]
        assert words[0] == "python" and words[2] == "jpeg", words
    """,
    "silero_vad": """
        import subprocess, torch, wave
        from scipy.signal import resample_poly
        from silero_vad import get_speech_timestamps, load_silero_vad
        subprocess.check_call(["espeak-ng", "-w", "speech.wav", "The same bits, on every machine."])
        with wave.open("speech.wav") as file:
            speech = np.frombuffer(file.readframes(10**6), np.int16) / 32768
            speech = resample_poly(speech, 16000, file.getframerate())
        audio, model = torch.from_numpy(np.pad(speech, 16000)).float(), load_silero_vad(onnx=True)
        words = get_speech_timestamps(audio, model)
        numbers = model.audio_forward(audio, 16000).flatten().tolist()
        assert words
    """,
    # The weights are seeded, so the boxes mean nothing, but they must be the same boxes.
    "ultralytics": """
        import os, torch
        from skimage import data
        from ultralytics import YOLO
        if not os.path.exists("yolo11n.onnx"):
            torch.manual_seed(0)
            draft = YOLO("yolo11n.yaml")
            for part in draft.model.modules():
                if isinstance(part, torch.nn.BatchNorm2d):
                    part.momentum = 1.0
            picture = torch.from_numpy(data.astronaut()).permute(2, 0, 1).flip(0)[None] / 255
            draft.model.train()(picture)
            draft.export(format="onnx", imgsz=512, simplify=False)
        detector = YOLO("yolo11n.onnx", task="detect")
        [found] = detector.predict(data.astronaut(), conf=1e-4, max_det=10)
        words = [found.names[int(kind)] for kind in found.boxes.cls]
        scores = found.boxes.conf / found.boxes.conf[0]
        numbers = found.boxes.xyxyn.flatten().tolist() + scores.tolist()
        assert len(words) == 10
    """,
}
REPORT = """
import json, onnxruntime
print(json.dumps([onnxruntime.__name__, words, numbers]))
"""


@pytest.mark.parametrize("library", PROGRAMS)
def test_it_answers_as_with_onnx_runtime(library, tmp_path):
    def answers(prelude):
        program = prelude + "\nimport numpy as np" + textwrap.dedent(PROGRAMS[library]) + REPORT
        settings = {
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "YOLO_CONFIG_DIR": str(tmp_path),
        }
        printed = subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | settings
        )
        return json.loads(printed.splitlines()[-1])

    theirs, ours = answers(""), answers("import samebits; samebits.replace_onnxruntime()")
    assert [theirs[0], ours[0]] == ["onnxruntime", "samebits"]
    assert ours[1] == theirs[1]
    np.testing.assert_allclose(ours[2], theirs[2], atol=1e-3)
