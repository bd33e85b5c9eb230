"""Well-known files that cannot be read are named, with a way to convert them."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from support.layers import refusal

FILLER = bytes(range(64))


def written_by(save):
    out = io.BytesIO()
    save(out)
    return out.getvalue()


def zip_of(*names):
    def save(out):
        with zipfile.ZipFile(out, "w") as archive:
            for name in names:
                archive.writestr(name, FILLER)

    return written_by(save)


def save_tar(out):
    with tarfile.open(fileobj=out, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model_weights.ckpt"))


# The content, and words that name the kind and the remedy. Where Python cannot write a kind, its
# file has only the signature.
KINDS = {
    "tf_model.h5": (b"\x89HDF\r\n\x1a\n" + FILLER, "HDF5", "h5py"),
    "m.tflite": (struct.pack("<I", 28) + b"TFL3" + FILLER, "TensorFlow Lite", "tf2onnx"),
    "m.keras": (zip_of("config.json", "model.weights.h5"), "Keras", "numpy.savez"),
    "saved_model.pb": (b"\x08\x01\x12\x40" + FILLER, "SavedModel", "tf2onnx"),
    "flax_model.msgpack": (b"\x81\xa6params\x82" + FILLER, "Flax", "msgpack_restore"),
    "m.ckpt": (FILLER + struct.pack("<Q", 0xDB4775248B80FB57), "TensorFlow", "load_checkpoint"),
    "m.pt": (zip_of("m/data.pkl", "m/constants.pkl"), "TorchScript", "state_dict()"),
    "m.pth": (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + FILLER, "before 1.6", "weights_only=True"),
    "m.pkl": (pickle.dumps({"w": np.eye(2)}), "Python pickle", "numpy.savez"),
    "m.ort": (struct.pack("<I", 20) + b"ORTM" + FILLER, ".ort format", ".onnx"),
    "m.pte": (struct.pack("<I", 20) + b"ET12" + FILLER, "ExecuTorch", "torch.save"),
    "m.ggml": (struct.pack("<II", 0x67676A74, 3) + FILLER, "GGJT", "convert_llama_ggml_to_gguf"),
    "m.mat": (written_by(lambda out: scipy.io.savemat(out, {"w": 1})), "MATLAB", "loadmat"),
    "m.nemo": (written_by(save_tar), "tar archive", "with tar"),
    "m.gz": (gzip.compress(FILLER), "gzip", "gunzip"),
    "m.xz": (lzma.compress(FILLER), "with xz", "unxz"),
    "m.bz2": (bz2.compress(FILLER), "bzip2", "bunzip2"),
}


@pytest.mark.parametrize("name", KINDS)
def test_the_kind_and_a_remedy_are_named(name):
    content, kind, remedy = KINDS[name]
    Path("unnamed").write_bytes(content)
    message = refusal("unnamed")
    assert kind in message
    assert remedy in message


@pytest.mark.parametrize("name", list(KINDS)[:8])
def test_a_folder_says_the_same_of_its_model(name):
    content, kind, _ = KINDS[name]
    Path(name).write_bytes(content)
    assert kind in refusal(".")
