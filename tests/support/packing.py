"""libopscope-pack through ctypes."""

import ctypes as c
from pathlib import Path

import numpy as np
from support.helpers import TABLE_VERSION

LAYOUTS = {"cpu": "panels2", "cuda": "fragments1", "vulkan": "strips1"}
ARRAYS = {
    "scales": np.float32,
    "zero_points": np.uint8,
    "offsets": np.float32,
    "table": np.float32,
    "outer_scales": np.float32,
    "outer_offsets": np.float32,
    "positions": np.uint8,
    "columns": np.uint32,
    "column_scales": np.float32,
}
WORD, TEXT, POINTER = c.c_uint64, c.c_char_p, c.c_void_p


def sized(**fields):
    """A struct that begins with its size."""
    kind = type("Sized", (c.Structure,), {"_fields_": (("size", WORD), *fields.items())})
    return lambda **values: kind(size=c.sizeof(kind), **values)


Options = sized(parallel_for=POINTER, parallel_context=POINTER, arch=TEXT, io_types=WORD)
Tensor = sized(
    name=TEXT,
    rows=WORD,
    cols=WORD,
    target=c.c_int,
    format=TEXT,
    activations=TEXT,
    max_error=c.c_double,
)
Result = sized(storage=TEXT, activations=TEXT, weight_bytes=WORD, error=c.c_double)
Floats = sized(values=POINTER, type=c.c_int, stride=WORD, transposed=WORD)
Codes = sized(codes=POINTER, signed_codes=WORD, **dict.fromkeys(ARRAYS, POINTER))


class Plan(c.Structure):
    _fields_ = (
        *((name, TEXT) for name in ("signature", "arch", "name")),
        *((name, c.c_uint32) for name in ("target", "io_type")),
        ("features", WORD),
        ("rest", WORD * 6),
    )


class Table(c.Structure):
    _fields_ = (
        ("version", c.c_uint32),
        ("count", c.c_uint32),
        ("plans", c.POINTER(c.POINTER(Plan))),
    )


def table_of(plans):
    pointers = (c.POINTER(Plan) * len(plans))(*map(c.pointer, plans))
    return Table(TABLE_VERSION, len(plans), pointers)


def offering(shape, *storages, activations="float"):
    """A table with signatures for every target and no code, which is all that packing reads."""
    return table_of(
        [
            Plan(
                f"{layout} {storage} {shape[0]}x{shape[1]} {activations}".encode(),
                b"any",
                b"",
                target,
            )
            for target, layout in enumerate(LAYOUTS.values())
            for storage in storages
        ]
    )


class RefusedError(Exception):
    """Its text is the status, a colon and the message."""


class Packer:
    def __init__(self, bundle, table=None, threads=1):
        """With no table, it finds the bundle's at run time."""
        self.library = c.CDLL(str(bundle / "lib/libopscope-pack.so.0"))
        self.library.opscope_last_error.restype = TEXT
        kernels = c.CDLL(str(bundle / "lib/libopscope-model.so"))
        self.table = table or Table.in_dll(kernels, "model_kernels")
        self.handle, self.pool = POINTER(), POINTER()
        self.call("pool_create", threads, c.byref(self.pool))
        run = c.cast(self.library.opscope_pool_run, POINTER) if threads > 1 else None
        options = Options(parallel_for=run, parallel_context=self.pool)
        self.call("pack_create", c.byref(self.table), c.byref(options), c.byref(self.handle))

    def __del__(self):
        self.library.opscope_pack_destroy(self.handle)
        self.library.opscope_pool_destroy(self.pool)

    def call(self, name, *arguments):
        status = getattr(self.library, f"opscope_{name}")(*arguments)
        if status:
            raise RefusedError(f"{status}: {self.library.opscope_last_error().decode()}")

    def add(self, kind, shape, source, name="w", **options):
        options = {
            key: value.encode() if isinstance(value, str) else value
            for key, value in options.items()
        }
        tensor, result = (
            Tensor(name=name.encode(), rows=shape[0], cols=shape[1], **options),
            Result(),
        )
        self.call(f"pack_{kind}", self.handle, c.byref(tensor), c.byref(source), c.byref(result))
        return result

    def floats(self, weights, **options):
        """Any view with one unit stride. uint16 stands for bf16."""
        strides = [stride // weights.itemsize for stride in weights.strides]
        source = Floats(
            values=weights.ctypes.data,
            type=["float32", "float16", "uint16"].index(weights.dtype.name),
            stride=max(strides),
            transposed=strides[1] > 1,
        )
        return self.add("floats", weights.shape, source, **options)

    def codes(self, shape, arrays, **options):
        held = {key: np.ascontiguousarray(value, ARRAYS.get(key)) for key, value in arrays.items()}
        pointers = {key: value.ctypes.data for key, value in held.items()}
        source = Codes(signed_codes=held["codes"].dtype == np.int8, **pointers)
        return self.add("codes", shape, source, **options)

    def finish(self):
        start, size = POINTER(), WORD()
        self.call("pack_finish", self.handle, c.byref(start), c.byref(size))
        return start, size

    def save(self):
        start, size = self.finish()
        path = Path("packed.opw")
        path.write_bytes(c.string_at(start, size.value))
        return path
