"""Builds and runs graphs with a real ggml, which ctypes loads with RTLD_LOCAL."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from support.helpers import BUILD

LLAMA = Path(os.environ.get("OPSCOPE_TEST_LLAMA", BUILD / "llama"))
PLUGIN = BUILD / "libggml-opscope.so"
PRECISIONS = {"f32": 10, "bf16": 15, "q8": 30}
WEIGHTS_USAGE = 1
TYPE_COUNT = 44


class InitParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


class TensorHead(ctypes.Structure):
    _fields_ = (("type", c_int), ("buffer", c_void_p), ("ne", c_int64 * 4), ("nb", c_size_t * 4))


def head(tensor):
    return TensorHead.from_address(tensor)


RESULTS = {"type_name": c_char_p, "backend_buft_name": c_char_p, "backend_dev_supports_op": c_bool}
RESULTS |= {"backend_sched_graph_compute": c_int, "backend_sched_reserve": c_bool}
RESULTS |= {"backend_sched_get_n_splits": c_int, "quantize_requires_imatrix": c_bool}


class Ggml:
    """ggml.name(...) calls ggml_name. Integers, pointers and enumerations all travel as 64 bits."""

    def __init__(self, folder=LLAMA / "bin"):
        self.library = ctypes.CDLL(str(folder / "libggml.so"))

    def __getattr__(self, name):
        function = getattr(self.library, f"ggml_{name}")
        function.restype = RESULTS.get(name, c_void_p)
        return lambda *arguments: function(*map(as_c, arguments))

    def load_plugin(self, path=PLUGIN):
        return self.backend_load(bytes(path))

    def cpu(self):
        return self.backend_dev_by_name(b"CPU")

    def extra_buffer_types(self):
        reg = self.backend_dev_backend_reg(self.cpu())
        address = self.backend_reg_get_proc_address(reg, b"ggml_backend_dev_get_extra_bufts")
        types = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address)(self.cpu())
        count = next(i for i in range(100) if not types[i])
        return [(self.backend_buft_name(types[i]).decode(), types[i]) for i in range(count)]

    def type(self, name):
        return next(i for i in range(TYPE_COUNT) if self.type_name(i) == name.encode())

    def quantize(self, type_name, values):
        kind, k = self.type(type_name), values.shape[-1]
        blocks = np.zeros((*values.shape[:-1], self.row_size(kind, k)), np.uint8)
        importance = np.ones(k, np.float32) if self.quantize_requires_imatrix(kind) else None
        self.quantize_chunk(kind, values, blocks, 0, values.size // k, k, importance)
        return blocks


def as_c(argument):
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        return c_void_p(argument.ctypes.data)
    return c_int64(argument) if isinstance(argument, int) else argument


class Graph:
    """Weights in one buffer type, and inputs in ggml's own. graph.name(...) makes a node. Shapes
    are NumPy's, with K last."""

    def __init__(self, ggml, buffer_type=None):
        self.ggml = ggml
        self.plain_type = ggml.backend_cpu_buffer_type()
        self.buffer_type = buffer_type or self.plain_type
        self.contexts, self.buffers = [], []
        self.context = self.new_context()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for buffer in self.buffers:
            self.ggml.backend_buffer_free(buffer)
        for context in self.contexts:
            self.ggml.free(context)

    def __getattr__(self, name):
        return lambda *arguments: getattr(self.ggml, name)(self.context, *arguments)

    def new_context(self):
        self.contexts.append(self.ggml.init(InitParams(1 << 22, None, True)))
        return self.contexts[-1]

    def declare(self, type_name, shape, context=None):
        extents = (*reversed(shape), 1, 1, 1)[:4]
        kind = self.ggml.type(type_name)
        return self.ggml.new_tensor_4d(context or self.context, kind, *extents)

    def allocate(self, type_name, shape, buffer_type):
        context = self.new_context()
        tensor = self.declare(type_name, shape, context)
        self.buffers.append(self.ggml.backend_alloc_ctx_tensors_from_buft(context, buffer_type))
        return tensor

    def set(self, tensor, data, offset=0):
        self.ggml.backend_tensor_set(tensor, data, offset, data.nbytes)
        return tensor

    def get(self, tensor, offset=0, size=None):
        data = np.zeros(size or self.ggml.nbytes(tensor), np.uint8)
        self.ggml.backend_tensor_get(tensor, data, offset, data.nbytes)
        return data

    def weight(self, type_name, shape, blocks=None):
        tensor = self.allocate(type_name, shape, self.buffer_type)
        self.ggml.backend_buffer_set_usage(self.buffers[-1], WEIGHTS_USAGE)
        return tensor if blocks is None else self.set(tensor, blocks)

    def unallocated_weight(self, type_name, shape):
        """As llama.cpp has it when it offers a weight, or measures a model."""
        tensor = self.declare(type_name, shape)
        self.buffers.append(self.ggml.backend_buft_alloc_buffer(self.buffer_type, 0))
        head(tensor).buffer = self.buffers[-1]
        return tensor

    def input(self, values):
        type_name = {"float32": "f32", "float16": "f16", "int32": "i32"}[values.dtype.name]
        return self.set(self.allocate(type_name, values.shape, self.plain_type), values)

    def supports(self, node):
        return self.ggml.backend_dev_supports_op(self.ggml.cpu(), node)

    def run(self, *nodes, threads=2):
        """Computes the nodes in order, as llama.cpp does. Y starts as NaNs."""
        ggml, graph = self.ggml, self.new_graph()
        for node in nodes:
            ggml.set_output(node)
            ggml.build_forward_expand(graph, node)
        backend = ggml.backend_dev_init(ggml.cpu(), None)
        reg = ggml.backend_dev_backend_reg(ggml.cpu())
        set_threads = ggml.backend_reg_get_proc_address(reg, b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, c_void_p, c_int)(set_threads)(backend, threads)
        backends = np.array([backend], np.uintp)
        scheduler = ggml.backend_sched_new(backends, None, 1, 2048, False, False)
        ggml.backend_sched_alloc_graph(scheduler, graph)
        ggml.backend_tensor_memset(nodes[-1], 0xFF, 0, ggml.nbytes(nodes[-1]))
        assert ggml.backend_sched_graph_compute(scheduler, graph) == 0
        assert ggml.backend_sched_get_n_splits(scheduler) == 1
        values = self.get(nodes[-1]).view(np.float32).reshape(tuple(head(nodes[-1]).ne)[::-1])
        ggml.backend_sched_free(scheduler)
        ggml.backend_free(backend)
        return values


def dequantize(ggml, type_name, shape, blocks):
    """By ggml's own code."""
    rows = int(np.prod(shape[:-1]))
    with Graph(ggml) as graph:
        weight = graph.weight(type_name, (rows, shape[-1]), blocks)
        every_row = graph.input(np.arange(rows, dtype=np.int32))
        return graph.run(graph.get_rows(weight, every_row)).reshape(shape)
