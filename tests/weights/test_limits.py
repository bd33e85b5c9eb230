"""Files past a limit are refused by its name, in little memory and time. Real sizes are not."""

import io
import json
import os
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.helpers import SANITIZED, tool

MANY = 100_000
EMBEDDING = (262144, 16384)
NAN = np.float16("nan").tobytes()


def capped(*arguments, status=2, megabytes=64, seconds=2):
    """opscope-probe's output. A file's own mapping does not count as data."""

    def cap():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # each thread's stack would count
        resource.setrlimit(resource.RLIMIT_CPU, (seconds * (5 if SANITIZED else 1),) * 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)
        if not SANITIZED:  # whose shadow memory counts
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)

    done = tool("probe", *arguments, status=status, preexec_fn=cap)
    return done.stderr + done.stdout


def write(head, zeros=0, name="w"):
    """The zeros take no room on disk."""
    Path(name).write_bytes(head)
    os.truncate(name, len(head) + zeros)


def npy(shape, kind="<f2"):
    header = repr({"descr": kind, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header


def with_length(text):
    return struct.pack("<Q", len(text)) + text


def safetensors(shapes):
    """The header for tensors of f16, and the size of their data."""
    entries, end = [], 0
    for name, shape in shapes.items():
        begin, end = end, end + 2 * shape[0] * shape[1]
        entry = f'"dtype":"F16","shape":{list(shape)},"data_offsets":[{begin},{end}]'
        entries.append(f'"{name}":{{{entry}}}')
    return with_length(f"{{{','.join(entries)}}}".encode()), end


def gguf_start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def gguf(shapes):
    entries, end = [], 0
    for name, shape in shapes.items():
        entry = struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], 1, end)
        entries.append(with_length(name.encode()) + entry)
        end += -(-2 * shape[0] * shape[1] // 32) * 32
    head = gguf_start(len(shapes), 0) + b"".join(entries)
    return head + bytes(-len(head) % 32), end


def archive(content, method=zipfile.ZIP_DEFLATED, name="w.npy", **claims):
    """`claims` replace what the directory says of its one member."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as written:
        written.writestr(name, content)
        for member, value in claims.items():
            setattr(written.filelist[0], member, value)
    return out.getvalue()


def archive_of_claimed_members(count):
    """Nothing but the three records that end a zip64 archive."""
    end64 = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, count, count, 0, 4)
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, 4, 1)
    return b"PK\3\4" + end64 + locator + b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2)


def huge_archive():
    """Large enough for the ratio, with a hole where its member would be."""
    content, hole = archive(b"", file_size=2**36 + 1), 2**26
    with Path("w").open("wb") as file:
        file.write(content[: content.index(b"PK\1\2")])
        file.seek(hole)
        end = content.rindex(b"PK\5\6")
        file.write(content[content.index(b"PK\1\2") : end + 16] + struct.pack("<IH", hole, 0))


def overlapping_tensors():
    entry = {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}
    write(with_length(json.dumps({"a": entry, "b": entry}).encode()), 8)


def folder(shapes, **configs):
    Path("w").mkdir()
    write(*safetensors(shapes), "w/model.safetensors")
    for name, (text, zeros) in configs.items():
        write(text, zeros, f"w/{name}.json")


def long_list():
    patterns = json.dumps({"rank_pattern": {f"m{i}": 1 for i in range(2**16)}}).encode()
    folder({f"m{i}": (1, 1) for i in range(2**12 + 1)}, adapter_config=(patterns, 0))


def protobuf_field(number, content):
    """With a length that is padded to four bytes."""
    digits = [len(content) >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *digits]) + content


def onnx(graph, depth=0):
    """That graph, within `depth` attributes of nodes of graphs."""
    for _ in range(depth):
        graph = protobuf_field(1, protobuf_field(5, protobuf_field(6, graph)))
    return b"\x08\x0a" + protobuf_field(7, graph)


def onnx_with_a_long_name():
    """An input's, whose bytes are a hole in the file."""
    message = onnx(protobuf_field(11, protobuf_field(1, bytes(10**8))))
    write(message[: -(10**8)], 10**8)


def checkpoint(content, **claims):
    return archive(content, zipfile.ZIP_STORED, "m/data.pkl", **claims)


ONE = {"w": (1, 1)}
LONG_NAME = "n" * 60000
NESTED_ARRAYS = with_length(b"k") + b"\x09\0\0\0" + struct.pack("<IQ", 9, 1) * 65
THIN_FACTORS = {"m.lora_A.weight": (1, 2**18), "m.lora_B.weight": (2**17 + 1, 1)}
PAST = {
    "a side": (lambda: write(npy((1, 2**26 + 1)), 2**27 + 2), "67108864 a side"),
    "values": (lambda: write(npy((2**18, 2**17 + 1), "|i1"), 2**36), "34359738368 values"),
    "an adapter's product": (lambda: write(*safetensors(THIN_FACTORS)), "34359738368 values"),
    "npy rank": (lambda: write(npy((1,) * 33), 2), "32 dimensions"),
    "safetensors rank": (lambda: write(*safetensors({"w": (1,) * 33})), "32 dimensions"),
    "gguf rank": (lambda: write(*gguf({"w": (1,) * 33})), "32 dimensions"),
    "gguf tensors": (lambda: write(gguf_start(2**20 + 1, 0), 2**30), "1048576 tensors"),
    "safetensors name": (lambda: write(*safetensors({LONG_NAME: (1, 1)})), "1024 bytes"),
    "gguf name": (lambda: write(*gguf({"n" * 1025: (1, 1)})), "1024 bytes"),
    "npz name": (lambda: write(archive(b"", name=LONG_NAME)), "1024 bytes"),
    "npy header": (lambda: write(b"\x93NUMPY\2\0\0\0\0\x80", 2**32), "1048576 bytes"),
    "safetensors header": (lambda: write(b"\xff" * 8 + b'{"', 2**30), "100000000 bytes"),
    "gguf header": (lambda: write(gguf_start(1, 2**60), 2**36), "100000000 bytes"),
    "config": (lambda: folder(ONE, config=(b"{}", 2**32)), "100000000 bytes"),
    "index": (lambda: write(b'{"weight_map":'.ljust(2**16), 2**32), "100000000 bytes"),
    "nested header": (lambda: write(with_length(b'{"a":' * 65)), "64 levels"),
    "nested config": (lambda: folder(ONE, config=(b"[" * 10**6, 0)), "64 levels"),
    "nested gguf": (lambda: write(gguf_start(1, 1) + NESTED_ARRAYS), "64 nested arrays"),
    "json values": (lambda: write(with_length(b'{"a":[' + b"{}," * 2**21)), "4194304 values"),
    "a config's list": (long_list, "268435456"),
    "claimed expansion": (lambda: write(archive(npy((1, 1)), file_size=2**62)), "1100 times"),
    "bzip2": (lambda: write(archive(bytes(33 << 20), zipfile.ZIP_BZIP2)), "1100 times"),
    "nested graphs": (lambda: write(onnx(b"", 3000)), "64 levels"),
    "graph values": (
        lambda: write(onnx(protobuf_field(5, protobuf_field(1, bytes(2**22))))),
        "4194304 values",
    ),
    "graph bytes": (onnx_with_a_long_name, "100000000 bytes"),
    "pickle bytes": (
        lambda: write(checkpoint(os.urandom(10**5), file_size=10**8 + 1)),
        "100000000 bytes",
    ),
    "pickle opcodes": (lambda: write(checkpoint(b"\x80\x02" * 2**22)), "4194304 opcodes"),
    "nested pickle": (lambda: write(checkpoint(b")" + b"\x85" * 10**4 + b".")), "64 levels"),
    "expanded size": (huge_archive, "68719476736 bytes"),
}
FALSE_CLAIMS = {
    "bin shape": (lambda: write(struct.pack("<II", 2**26, 2**26)), "truncated"),
    "npy shape": (lambda: write(npy((2**40, 2**40))), "truncated"),
    "safetensors header": (lambda: write(struct.pack("<Q", 10**8) + b"{}"), "truncated"),
    "gguf tensors": (lambda: write(gguf_start(2**20, 0)), "truncated"),
    "gguf keys": (lambda: write(gguf_start(1, 2**63)), "truncated"),
    "zip members": (lambda: write(archive_of_claimed_members(2**26)), "corrupt"),
    "small member": (lambda: write(archive(bytes(1 << 22), file_size=9)), "longer than|corrupt"),
    "overlap": (overlapping_tensors, "overlap"),
}


@pytest.mark.parametrize("case", PAST)
def test_past_a_limit(case):
    make, limit = PAST[case]
    make()
    assert f"past the limit of {limit}" in capped("w")


@pytest.mark.parametrize("case", FALSE_CLAIMS)
def test_a_small_file_that_claims_much(case):
    make, causes = FALSE_CLAIMS[case]
    make()
    message = capped("w")
    assert any(cause in message for cause in causes.split("|"))


def test_at_the_limits_of_names_and_nesting():
    nested = b'{"\\"[":' * 64 + b"1" + b"}" * 64
    folder({"n" * 1024: (1, 1)}, config=(nested, 0))
    assert "n" * 1024 in tool("probe", "w").stdout


def test_zeros_compress_within_the_limit():
    np.savez_compressed("w.npz", zeros=np.zeros(48 << 20, np.uint8), w=np.ones((1, 1)))
    assert (48 << 20) / Path("w.npz").stat().st_size > 1000
    tool("probe", "w.npz")


@pytest.mark.full
@pytest.mark.parametrize("container", [safetensors, gguf])
def test_the_largest_real_sizes_are_selected(container):
    """The embedding comes first and begins with a NaN. To meet that, every tensor must have been
    taken, and a search through the others for each would need several times the cap."""
    names = [f"model.layers.{i // 100}.experts.{i % 100}.weight" for i in range(1, MANY)]
    head, size = container({"embedding": EMBEDDING, **dict.fromkeys(names, (4, 4))})
    write(head + NAN, size)
    caps = {"megabytes": 400, "seconds": 5}
    assert "embedding: row 0, column 0 is NaN" in capped("w", **caps)
    assert names[-1] in capped("w", "--name", names[-1], status=0, **caps)
