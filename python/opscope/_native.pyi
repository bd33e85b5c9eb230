from typing import Any, NewType, TypedDict

Binding = NewType("Binding", object)
Calibration = NewType("Calibration", object)
SizePlan = NewType("SizePlan", object)
Memory = tuple[int, int]  # an address and a size
# Rows as for matmul's x, the matrix's shape, its type, and whether it is stored transposed.
Floats = tuple[tuple[int, int], tuple[int, int], int, int]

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
    weights: Floats,
    format: str | None,
    max_error: float,  # negative for the default
    storage: str | None,  # from a size plan
    calibration: Calibration | None,
    openmp_threads: int,
    /,
) -> tuple[bytearray, float, str]: ...
def start_calibration(cols: int, library_with_lapack: bytes, /) -> Calibration: ...
def add_tokens(calibration: Calibration, tokens: Floats, openmp_threads: int, /) -> None: ...
def finish_calibration(calibration: Calibration, openmp_threads: int, /) -> int: ...  # its tokens
def start_size_plan(
    limit: str,
    tensors: tuple[tuple[str, tuple[int, int], int], ...],  # a name, a shape and a role
    /,
) -> SizePlan: ...
def list_size_options(
    plan: SizePlan,
    index: int,
    weights: Floats,
    calibration: Calibration | None,
    will_be_calibrated: bool,
    sensitivity: float,  # 0 if it was not measured
    openmp_threads: int,
    /,
) -> None: ...
def allocate_sizes(plan: SizePlan, /) -> list[str]: ...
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
