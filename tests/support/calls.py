"""libopscope's calls for a host, through ctypes."""

import ctypes as c

import numpy as np
from support.helpers import BUILD
from support.packing import POINTER, TEXT, WORD, RefusedError, Table, sized

BUILTIN = BUILD / "builtin-kernels"


class Buffer(c.Structure):
    _fields_ = (("pointer", POINTER), ("offset", WORD))


class Args(c.Structure):
    _fields_ = (
        *((name, WORD) for name in ("size", "m")),
        *((name, Buffer) for name in ("x", "y", "workspace", "bias")),
        *((name, WORD) for name in ("x_stride", "y_stride")),
        *((name, POINTER) for name in ("parallel_for", "parallel_context")),
        ("accumulate", WORD),
        ("stream", POINTER),
        ("descriptor_pool", WORD),
        *((name, POINTER) for name in ("x_rows", "y_rows")),
        ("matrix", WORD),
        ("weights", POINTER),
    )


Barrier = c.CFUNCTYPE(None, POINTER)
Device = sized(target=c.c_int, threads=c.c_uint32, arch=TEXT)
OpOptions = sized(
    libraries=POINTER, library_count=WORD, device=POINTER, activations=TEXT, indexes_rows=WORD
)
Share = sized(index=WORD, count=WORD, barrier=Barrier, barrier_context=POINTER)
Info = sized(
    name=TEXT,
    rows=WORD,
    cols=WORD,
    format=TEXT,
    activations=TEXT,
    weight_bytes=WORD,
    arch=TEXT,
    kernel=TEXT,
    io_type=c.c_int,
    reserved=c.c_uint32,
    is_open=WORD,
)


def load_table(library, folder=BUILTIN):
    table = c.POINTER(Table)()
    library.call("load_table", str(folder).encode(), c.byref(table))
    return table


class Operation:
    """On a HostMatrix, with the built-in kernels unless other folders are given."""

    def __init__(self, matrix, folders=(BUILTIN,), arch=None, target=0, **options):
        self.library, self.matrix, self.handle = matrix.library, matrix, POINTER()
        tables = (c.POINTER(Table) * len(folders))(*(load_table(self.library, f) for f in folders))
        device = Device(target=target, arch=arch and arch.encode())
        asked = OpOptions(
            libraries=c.addressof(tables),
            library_count=len(folders),
            device=c.addressof(device),
            **options,
        )
        self.library.call("op_create", c.byref(matrix.fields), c.byref(asked), c.byref(self.handle))

    def __del__(self):
        self.library.library.opscope_op_destroy(self.handle)

    def describe(self, m=1):
        info = Info()
        self.library.call("describe", self.handle, WORD(m), c.byref(info))
        return info

    def workspace(self, m):
        """Dirty, and at an odd address."""
        size_of = self.library.library.opscope_workspace_size
        size_of.restype = WORD
        return np.full(size_of(self.handle, WORD(m)) + 1, 0xFF, np.uint8)[1:]

    def call(self, x, y, workspace=None, share=None, m=None, **fields):
        m = len(x) if m is None else m
        workspace = self.workspace(m) if workspace is None else workspace
        args = Args(c.sizeof(Args), m, *(Buffer(array.ctypes.data) for array in (x, y, workspace)))
        for name, value in fields.items():
            setattr(args, name, value.ctypes.data if isinstance(value, np.ndarray) else value)
        if share is None:
            self.library.call("matmul", self.handle, c.byref(args))
        else:
            self.library.call("matmul_share", self.handle, c.byref(args), c.byref(share))
        return y

    def multiply(self, x, **fields):
        y = np.full((len(x), self.matrix.fields.rows), np.nan, np.float32)
        return self.call(x, y, **fields)


def runs_here(matrix, arch):
    try:
        Operation(matrix, arch=arch)
    except RefusedError as refusal:
        if "this CPU lacks" in str(refusal):
            return False
        raise
    return True
