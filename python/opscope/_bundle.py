"""Bundles, and the operations in them."""

from __future__ import annotations

import functools
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

import numpy as np

from opscope import _arrays, _native
from opscope._layout import Rows, overlap, span
from opscope._manifest import (
    DTYPE_NAMES,
    WEIGHTS_FILE_NAME,
    ManifestEntry,
    read_manifest_entries,
    weights_checksum,
)
from opscope._native import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

Array = TypeVar("Array", bound="NDArray[Any] | Tensor")

IO_TYPES = tuple(DTYPE_NAMES.values())  # by opscope_type
CPU, CUDA = 0, 1  # as in opscope_target
MAX_THREADS = 4096


class ArrayLibrary(Protocol):
    """NumPy or PyTorch."""

    def locate(self, name: str, array: object, dtype: str, gpu: int | None, /) -> Rows | None:
        """Raises unless the kind, type and device are right. None if the layout is not."""

    def compact(self, array: Any, /) -> Any:
        """A copy that `locate` will find."""

    def as_weights(self, array: Any, /) -> Any:
        """Raises unless it has floats, and converts those of another type than IO_TYPES."""

    def empty(self, like: Any, shape: tuple[int, ...], /) -> tuple[Any, Rows]: ...

    def will_write(self, out: Any, /) -> None: ...

    def threads(self) -> int:
        """How many OpenMP threads of its own it has to lend."""


@cache
def tensors() -> ArrayLibrary:
    from opscope import _tensors

    return _tensors


def library_for(x: object, name: str = "x") -> ArrayLibrary:
    if isinstance(x, np.ndarray):
        return _arrays
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        return tensors()
    raise TypeError(f"{name} must be a NumPy array or a PyTorch tensor, not {type(x).__name__}")


class Instance:
    """A model bound to a device, which is freed when the last reference to this goes."""

    def __init__(self, binding: _native.Binding, gpu: int | None) -> None:
        self.binding = binding
        self.gpu = gpu

    def __del__(self) -> None:
        torch = sys.modules.get("torch")
        if self.gpu is not None and torch and torch.cuda.is_initialized():
            torch.cuda.synchronize(self.gpu)  # launches may still be queued


class SharedInstance:
    """What a bundle and its operations share, so that either may outlive the other.

    Closing drops the instance. Each call holds it too, so closing needs no lock.
    """

    def __init__(self, instance: Instance, identity: str = "") -> None:
        self.instance: Instance | None = instance
        self.identity = identity  # of a bundle's weights and device

    def hold(self) -> Instance:
        instance = self.instance
        if instance is None:
            raise Error("the bundle is closed")
        return instance

    def __deepcopy__(self, memo: object) -> SharedInstance:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an operation cannot be pickled; open it again, or pack it, where it is needed"
        )


class Operation:
    """One tensor's product, Y = X W^T + bias. A `Bundle` and `pack` make these.

    W is `rows` x `cols`. `dtype` names the type of X and Y, and `activations` says how X is
    rounded. `weight_error` is the manifest's, or None if the weights have none beside them.
    """

    def __init__(
        self, session: SharedInstance, index: int, records: Mapping[str, ManifestEntry]
    ) -> None:
        info = _native.describe(session.hold().binding, index, 1)
        self._shared = session
        self._index = index
        self.name = info["name"].decode(errors="surrogateescape")
        self.rows = info["rows"]
        self.cols = info["cols"]
        self.format = info["format"]
        self.activations = info["activations"]
        self.dtype = IO_TYPES[info["io_type"]]
        self.arch = info["arch"]
        self.weight_bytes = info["weight_bytes"]
        self._manifest_entry = records.get(self.name, ManifestEntry())
        self.weight_error = self._manifest_entry.weight_error

    def __repr__(self) -> str:
        return f"<Operation {self.name}: {self.rows} x {self.cols}, {self.format}, {self.arch}>"

    def kernel(self, m: int = 1) -> str:
        """The name of the kernel that serves `m` rows of X."""
        if m < 0:
            raise ValueError(f"m must not be negative, and is {m}")
        return _native.describe(self._shared.hold().binding, self._index, m)["kernel"]

    def __call__(
        self,
        x: Array,
        *,
        bias: Array | None = None,
        out: Array | None = None,
        accumulate: bool = False,
    ) -> Array:
        """Multiplies `x`, of shape (..., cols), giving (..., rows).

        `bias` is float32. The result goes into `out` if that is given, or with `accumulate` is
        added to it. An `x` or `bias` whose rows are not dense and evenly spaced is copied first;
        such an `out` is refused. Types and devices are never converted.
        """
        instance = self._shared.hold()
        binding, gpu = instance.binding, instance.gpu
        library = library_for(x)
        x, x_rows = readable(library, "x", x, self.dtype, gpu)
        shape = tuple(x.shape)
        if shape[-1:] != (self.cols,):
            raise ValueError(f"{self.name} needs x of shape (..., {self.cols}), not {shape}")
        m, y_shape = math.prod(shape[:-1]), (*shape[:-1], self.rows)

        bias_address = 0
        if bias is not None:
            bias, (bias_address, _) = readable(library, "bias", bias, "float32", gpu)
            require_shape("bias", bias, (self.rows,))

        if out is not None:
            y, y_rows = out, writable(library, out, self.dtype, gpu, y_shape)
            self._require_apart(m, x_rows, bias_address, y_rows)
        elif accumulate:
            raise ValueError("accumulate needs an out to add to")
        else:
            y, y_rows = library.empty(x, y_shape)

        if gpu is None:
            execution = library.threads(), 0, 0
        else:
            from opscope._tensors import stream_and_workspace

            size = _native.describe(binding, self._index, m)["workspace_size"]
            stream, workspace = stream_and_workspace(x, size)
            execution = 0, stream, workspace.data_ptr()
        _native.matmul(
            binding, self._index, m, x_rows, y_rows, bias_address, bool(accumulate), execution
        )
        return y

    def _require_apart(self, m: int, x: Rows, bias: int, y: Rows) -> None:
        element = 4 if self.dtype == "float32" else 2
        written = span(y, m, self.rows, element)
        if m and overlap(written, span(x, m, self.cols, element)):
            raise ValueError("out overlaps x, or its rows lie between those of x")
        if m and bias and overlap(written, span((bias, 0), 1, self.rows, 4)):
            raise ValueError("out overlaps the bias")


def readable(
    library: ArrayLibrary, name: str, array: Any, dtype: str, gpu: int | None
) -> tuple[Any, Rows]:
    """The array or a copy, which the caller must keep until it has been read, and its rows."""
    rows = library.locate(name, array, dtype, gpu)
    if rows is None:
        return readable(library, name, library.compact(array), dtype, gpu)
    return array, rows


def writable(
    library: ArrayLibrary, out: Any, dtype: str, gpu: int | None, shape: tuple[int, ...]
) -> Rows:
    rows = library.locate("out", out, dtype, gpu)
    require_shape("out", out, shape)
    if rows is None:
        raise ValueError("out must be aligned, with rows that are dense, evenly spaced and apart")
    library.will_write(out)
    return rows


def require_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(array.shape)}")


class Bundle(Mapping[str, Operation]):
    """A bundle's operations, by name. Opening one runs its code, as linking it would.

    `folder` is a bundle; or, with `weights`, any kernel library that has plans for them. `weights`
    is a weights file or a folder with one. `device` is "cpu", "cuda" or "cuda:N", and `arch` picks
    one architecture's kernels in place of the best that run. `dtype` picks the type of X and Y,
    in a library that has several.

    With `threads`, a CPU's products use a pool of that many. By default tensors use PyTorch's
    own threads, and arrays a pool with one for each CPU.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        weights: str | os.PathLike[str] | None = None,
        device: str = "cpu",
        arch: str | None = None,
        dtype: str | None = None,
        threads: int | None = None,
    ) -> None:
        if threads is not None and not 1 <= threads <= MAX_THREADS:
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}, not {threads}")
        gpu = gpu_number(str(device))
        file = Path(folder if weights is None else weights)
        if file.is_dir():
            file /= WEIGHTS_FILE_NAME
        entries = read_manifest_entries(file)
        binding = _native.bind(
            os.fsencode(find_runtime(Path(folder))),
            os.fsencode(folder),
            b"" if weights is None else os.fsencode(file),
            CPU if gpu is None else CUDA,
            gpu or 0,
            arch,
            threads or 0,
            io_type_bits(dtype, entries, gpu),
        )
        self.device = "cpu" if gpu is None else f"cuda:{gpu}"
        self._shared = SharedInstance(
            Instance(binding, gpu), f"{weights_checksum(file)}/{self.device}"
        )
        operations = (Operation(self._shared, i, entries) for i in range(_native.count(binding)))
        self._operations = {operation.name: operation for operation in operations}

    def __getitem__(self, name: str) -> Operation:
        return self._operations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._operations)

    def __len__(self) -> int:
        return len(self._operations)

    def __repr__(self) -> str:
        return f"<Bundle of {len(self)} operations on {self.device}>"

    def close(self) -> None:
        """Calls under way finish, and later ones raise. Without this, the bundle is closed when it
        and all its operations have been collected."""
        self._shared.instance = None

    def __enter__(self) -> Bundle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def gpu_number(device: str) -> int | None:
    if device == "cpu":
        return None
    if match := re.fullmatch(r"cuda(?::(\d{1,4}))?", device):
        return int(match[1] or 0)
    raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")


def find_runtime(folder: Path) -> Path:
    """A library that was made on another family of CPUs has no libopscope of its own."""
    if not (folder / "lib").is_dir():
        raise Error(f"{folder} is not a bundle: it has no folder called lib")
    bundled = folder.absolute() / "lib" / "libopscope.so"
    if not bundled.exists():
        return Path("libopscope.so.0")
    return alias_of(bundled, bundled.stat().st_ino) if "$" in str(bundled) else bundled


@functools.cache
def alias_of(library: Path, _inode: int) -> Path:
    """dlopen would expand $LIB. It knows a library by its name, so the descriptor stays taken."""
    return Path(f"/proc/self/fd/{os.open(library, os.O_RDONLY)}")


def io_type_bits(dtype: str | None, entries: Mapping[str, ManifestEntry], gpu: int | None) -> int:
    """As opscope_device.io_types. With 0, CUDA would take f16 kernels whatever the model."""
    if dtype is not None:
        if dtype not in IO_TYPES:
            raise ValueError(f"dtype must be one of {', '.join(IO_TYPES)}, not {dtype!r}")
        return 1 << IO_TYPES.index(dtype)
    advised = {entry.model_dtype for entry in entries.values()} & {"bfloat16", "float32"}
    if gpu is None or not advised:
        return 0
    return sum(1 << IO_TYPES.index(name) for name in advised | {"float32"})
