from typing import Any, NewType, TypedDict

Binding = NewType("Binding", object)
Memory = tuple[int, int]  # an address and a size

class Error(RuntimeError): ...

class Description(TypedDict):
    name: bytes
    rows: int
    cols: int
    format: str
    activations: str
    weight_bytes: int
    arch: str
    kernel: str
    io_type: int
    workspace_size: int

def bind(
    runtime: bytes,
    folder: bytes,
    weights: bytes,  # empty for the folder's own
    target: int,
    number: int,
    arch: str | None,
    threads: int,
    io_types: int,
    /,
) -> Binding: ...
def bind_packed(owner: object, packed: Memory, /) -> Binding: ...
def count(binding: Binding, /) -> int: ...
def describe(binding: Binding, index: int, m: int, /) -> Description: ...
def matmul(
    binding: Binding,
    index: int,
    m: int,
    x: tuple[int, int],  # an address, and the elements from one row to the next
    y: tuple[int, int],
    bias: int,
    accumulate: bool,
    place: tuple[int, int, int],  # OpenMP's threads, or 0 for the pool; a stream; a GPU's workspace
    /,
) -> None: ...
def adopt_openmp(library: bytes, /) -> None: ...
def adopt_tensors(exchange_api: object, /) -> None: ...
def add_library(folder: bytes, /) -> None: ...
def quantize(
    weights: tuple[int, int],  # as matmul's x
    shape: tuple[int, int],
    dtype: int,
    is_transposed: int,
    format: str | None,
    max_error: float,  # negative for the default
    openmp_threads: int,
    /,
) -> tuple[bytearray, float, str]: ...
def describe_packed(packed: Memory, checks_weights: bool, /) -> tuple[int, int, str, str, str]: ...
def rows(packed: Memory, rows: int, count: int, cols: int, values: int, /) -> None: ...
def linear(x: Any, packed: Any, bias: Any, openmp_threads: int, /) -> Any: ...
def linears(x: Any, packed: list[Any], biases: list[Any], openmp_threads: int, /) -> Any: ...
def attention(
    operands: tuple[tuple[int, int, int, int], ...],  # an address, and 3 strides in bytes
    counts: tuple[int, int, int, int, int],  # sequences, heads of K, their group, tokens and keys
    widths: tuple[int, int],  # of K and of V
    dtype: int,
    mask_kind: int,
    scale: float,
    openmp_threads: int,
    /,
) -> bool: ...
def move(to: int, source: int, size: int, /) -> None: ...
