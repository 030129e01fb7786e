import hashlib
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from onnx import TensorProto

import samebits
from models import FLOAT, PICTURE, convolution, info, model, node


def by_definition(array):
    header = np.array([array.ndim, *array.shape], "<u8")
    return hashlib.sha256(header.tobytes() + array.tobytes()).hexdigest()


def test_a_digest_follows_the_values_and_not_their_storage():
    x = np.arange(6).reshape(2, 3)
    assert samebits.digest(x.T) == by_definition(x.T.astype("<i4"))
    assert samebits.digest(x / 2) == by_definition((x / 2).astype("<f4"))
    for wide in (x / 3, x + 2**40, np.uint64([2**64 - 1])):
        assert samebits.digest(wide) == by_definition(wide)
    assert samebits.digest(np.float32(-np.nan)) == samebits.digest(np.nan)
    assert samebits.digest(0.0) != samebits.digest(-0.0)
    with pytest.raises(samebits.Error, match="complex"):
        samebits.digest(np.array(1j))


def test_digests_equal_the_command_s(tmp_path):
    kinds = {
        name: getattr(TensorProto, name)
        for name in ["FLOAT", "FLOAT16", "DOUBLE", "INT64", "UINT8", "BOOL"]
    }
    casts = [node("Cast", ["root"], [name], to=kind) for name, kind in kinds.items()]
    outputs = [info(name, kind, [5]) for name, kind in kinds.items()]
    (tmp_path / "m.onnx").write_bytes(
        model([node("Sqrt", ["x"], ["root"]), *casts], [info("x", FLOAT, [5])], outputs)
    )
    np.save(tmp_path / "x.npy", x := np.arange(5, dtype=np.float32))
    command = [sys.executable, "-m", "samebits", "run", "m.onnx", "--input", "x=x.npy"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    results = samebits.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})
    assert printed == [
        f"digest {name} {samebits.digest(y)}" for name, y in zip(kinds, results, strict=True)
    ]
    assert subprocess.run(command[:-2], cwd=tmp_path, capture_output=True).returncode == 1


def test_verify_tries_every_backend():
    found = samebits.verify(convolution(), PICTURE, software_gpus=True)
    [y] = samebits.InferenceSession(convolution()).run(None, PICTURE)
    assert found.digests == {"y": samebits.digest(y)}
    assert {"cpu", "threaded:3"} < set(found.backends) and found.backends[-1].startswith("gpu")


def png(pixels):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">2I5B", *pixels.shape[1::-1], 8, 2, 0, 0, 0))
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def test_pictures_are_decoded_and_resized(tmp_path):
    pixels = 4 * np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    (tmp_path / "p.png").write_bytes(png(pixels))
    for source in (tmp_path / "p.png", png(pixels)):
        assert np.array_equal(samebits.decode_picture(source), pixels)
    for view in (pixels, pixels[::-1, :, ::-1], pixels[:, :, 1]):
        means = view.reshape(2, 2, 2, 2, *view.shape[2:]).mean((1, 3))
        for name in ("box", "opencv_area", "opencv_linear"):
            assert np.array_equal(
                samebits.resize_picture(view, height=2, width=2, filter=name), means
            )
    with pytest.raises(samebits.errors.InvalidArgument):
        samebits.decode_picture(b"GIF89a")
    with pytest.raises(samebits.errors.InvalidArgument, match="bicubic"):
        samebits.resize_picture(pixels, height=2, width=2, filter="cubic")
    with pytest.raises(samebits.errors.InvalidArgument, match="float64"):
        samebits.resize_picture(pixels / 2, height=2, width=2)
