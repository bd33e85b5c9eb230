"""Builds small ONNX models, and runs them in real sessions with the provider."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BUILD, SOURCE

PROVIDER = BUILD / "libopscope-onnxruntime.so"
if not PROVIDER.exists():
    pytest.skip("there is no provider; scripts/setup.sh --full builds it", allow_module_level=True)
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

sys.path.append(str(SOURCE / "bench"))
from onnx_models import sessions  # noqa: E402

CONTRIB = "com.microsoft"
OPSETS = [onnx.helper.make_opsetid(*pair) for pair in (("", 21), (CONTRIB, 1), ("local", 1))]


def node(kind, inputs, output="y", **attributes):
    if kind in ("MatMulNBits", "FusedMatMul"):
        attributes["domain"] = CONTRIB
    return onnx.helper.make_node(kind, inputs.split(" ") if inputs else [], [output], **attributes)


def declare(name, dtype, shape=None):
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.helper.make_tensor_value_info(name, kind, shape)


def graph(nodes, constants, inputs=("x",), outputs=("y",), dtype=np.float32):
    """A value that is only named has that type, and any shape."""
    declared = [
        [declare(value, dtype) if isinstance(value, str) else value for value in values]
        for values in (inputs, outputs)
    ]
    stored = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    return onnx.helper.make_graph(nodes, "graph", *declared, stored)


def save(main_graph, functions=(), **options):
    model = onnx.helper.make_model(
        main_graph, opset_imports=OPSETS, ir_version=10, functions=functions
    )
    onnx.save(model, "model.onnx", **options)
    return Path("model.onnx").resolve()


def settings(threads=2, optimizes=True, **entries):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Other tests share the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, value in entries.items():
        setattr(options, name, value)
    return options


def lines_of_provider(log):
    return re.findall(r"\] opscope: (.*?)(?:\x1b\[m)?$", log, re.MULTILINE)


class Session:
    """`lines` are those that the provider logged as the model loaded."""

    def __init__(self, capfd, model, session_options=None, **options):
        self.path = model if isinstance(model, Path) else save(model)
        session_options = session_options or settings()
        session_options.add_provider_for_devices(sessions.provider_devices(PROVIDER), options)
        capfd.readouterr()
        self.session = onnxruntime.InferenceSession(
            self.path, session_options, enable_fallback=False
        )
        self.lines = lines_of_provider(capfd.readouterr().err)

    @property
    def summary(self):
        """Less the size and the instruction set."""
        (line,) = (line for line in self.lines if line.startswith("took"))
        return re.sub(r" \(\d+ MiB\) with [\w-]+, 0 with tuned kernels", "", line)

    def __call__(self, x, **others):
        return self.session.run(None, {"x": x, **others})[0]

    def without_provider(self, x, **others):
        level = self.session.get_session_options().graph_optimization_level
        plain = onnxruntime.InferenceSession(self.path, settings(graph_optimization_level=level))
        return plain.run(None, {"x": x, **others})[0]

    def is_left_alone(self, reason, x, **others):
        """Whether its one weight was declined, and the runtime then gave its own answer."""
        assert self.summary == f"took 0 of 1 weights; left to ONNX Runtime: 1 {reason}"
        return np.array_equal(self(x, **others), self.without_provider(x, **others), equal_nan=True)
