from typing import NewType, TypedDict

Binding = NewType("Binding", object)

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
