"""libopscope-pack through ctypes."""

import ctypes as c
import mmap
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support.helpers import BUILD, TABLE_VERSION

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
GUARD = 0xA5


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
Matrix = sized(rows=WORD, cols=WORD, count=WORD, storage=TEXT, weights=POINTER)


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


class ListedPlan(NamedTuple):
    activations: str
    arch: str
    name: str


def plans_of(folder):
    """A library's plans, in order. A process keeps what it loads, so this loads a copy."""
    copy = shutil.copytree(folder, tempfile.mkdtemp(dir="."), symlinks=True, dirs_exist_ok=True)
    runtime, table = c.CDLL(str(BUILD / ".libs/libopscope.so")), c.POINTER(Table)()
    assert runtime.opscope_load_table(str(Path(copy).absolute()).encode(), c.byref(table)) == 0
    plans = (plan.contents for plan in table.contents.plans[: table.contents.count])
    return [
        ListedPlan(plan.signature.split()[-1].decode(), plan.arch.decode(), plan.name.decode())
        for plan in plans
    ]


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


def floats_of(weights):
    """Any view with one unit stride. uint16 stands for bf16."""
    strides = [stride // weights.itemsize for stride in weights.strides]
    return Floats(
        values=weights.ctypes.data,
        type=["float32", "float16", "uint16"].index(weights.dtype.name),
        stride=max(strides),
        transposed=strides[1] > 1,
    )


def codes_of(arrays):
    held = {key: np.ascontiguousarray(value, ARRAYS.get(key)) for key, value in arrays.items()}
    pointers = {key: value.ctypes.data for key, value in held.items()}
    source = Codes(signed_codes=held["codes"].dtype == np.int8, **pointers)
    source.held = held
    return source


class Library:
    """The libopscope-pack in a folder, with options for a pool of threads."""

    def __init__(self, folder, threads=1):
        self.library = c.CDLL(str(folder / "libopscope-pack.so.0"))
        self.library.opscope_last_error.restype = TEXT
        self.library.opscope_ggml_storage.restype = TEXT
        self.pool = POINTER()
        self.call("pool_create", threads, c.byref(self.pool))
        run = c.cast(self.library.opscope_pool_run, POINTER) if threads > 1 else None
        self.options = Options(parallel_for=run, parallel_context=self.pool)

    def __del__(self):
        self.library.opscope_pool_destroy(self.pool)

    def call(self, name, *arguments):
        status = getattr(self.library, f"opscope_{name}")(*arguments)
        if status:
            raise RefusedError(f"{status}: {self.library.opscope_last_error().decode()}")


def built_library(threads=1):
    c.CDLL(str(BUILD / ".libs/libopscope.so"))  # which is not beside it until it is installed
    return Library(BUILD, threads)


class Packer(Library):
    def __init__(self, bundle, table=None, threads=1):
        """With no table, it finds the bundle's at run time."""
        super().__init__(bundle / "lib", threads)
        kernels = c.CDLL(str(bundle / "lib/libopscope-model.so"))
        self.table = table or Table.in_dll(kernels, "model_kernels")
        self.handle = POINTER()
        self.call("pack_create", c.byref(self.table), c.byref(self.options), c.byref(self.handle))

    def __del__(self):
        self.library.opscope_pack_destroy(self.handle)
        super().__del__()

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
        return self.add("floats", weights.shape, floats_of(weights), **options)

    def codes(self, shape, arrays, **options):
        return self.add("codes", shape, codes_of(arrays), **options)

    def finish(self):
        start, size = POINTER(), WORD()
        self.call("pack_finish", self.handle, c.byref(start), c.byref(size))
        return start, size

    def save(self):
        start, size = self.finish()
        path = Path("packed.opw")
        path.write_bytes(c.string_at(start, size.value))
        return path


def packed_records(path):
    """The bytes of each tensor of a weights file."""
    whole = np.fromfile(path, np.uint8)
    header = whole[:48].view(np.uint64)
    records = whole[header[3] :][: 96 * header[2]].view(np.uint64).reshape(-1, 12)
    return [whole[start:][:size] for start, size in records[:, 9:11]]


def guarded(size):
    """Bytes that are not zeros, and that end where a page that faults begins."""
    end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE + mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    pages[:] = GUARD
    assert c.CDLL(None).mprotect(POINTER(pages.ctypes.data + end), WORD(mmap.PAGESIZE), 0) == 0
    return pages[end - size : end], pages[: end - size]


class HostMatrix:
    """An opscope_matrix. Every buffer that a call gets is guarded at both ends."""

    def __init__(self, library, storage, shape, count=1):
        self.library, size = library, WORD()
        self.fields = Matrix(rows=shape[0], cols=shape[1], count=count, storage=storage.encode())
        library.call("packed_size", c.byref(self.fields), c.byref(size))
        self.bytes, self.before = guarded(size.value)
        self.fields.weights = self.bytes.ctypes.data

    def call(self, name, *arguments):
        self.library.call(f"matrix_{name}", c.byref(self.fields), *arguments)
        assert (self.before == GUARD).all()

    def from_floats(self, weights):
        self.call("from_floats", c.byref(floats_of(weights)), c.byref(self.library.options))

    def from_codes(self, arrays):
        self.call("from_codes", c.byref(codes_of(arrays)), c.byref(self.library.options))

    def from_ggml(self, kind, blocks):
        copy, _ = guarded(blocks.size)
        copy[:] = blocks.ravel()
        self.call("from_ggml", kind.encode(), copy.ctypes, c.byref(self.library.options))

    def to_ggml(self, kind, like):
        blocks, before = guarded(like.size)
        self.call("to_ggml", kind.encode(), blocks.ctypes, c.byref(self.library.options))
        assert (before == GUARD).all()
        return blocks.reshape(like.shape)

    def rows(self, numbers=None, count=None):
        """Those of the numbers, or the first `count`, or all."""
        listed = None if numbers is None else np.asarray(numbers, np.uint32).ctypes
        count = count or (len(numbers) if listed else self.fields.rows * self.fields.count)
        values, before = guarded(4 * count * self.fields.cols)
        self.call("rows", listed, WORD(count), values.ctypes)
        assert (before == GUARD).all()
        return values.view(np.float32).reshape(count, -1)
