"""Reads cache entries, and rewrites them with a good checksum, as a faulty writer would."""

import ctypes
import json
from pathlib import Path

VERSION, HEADER = 40, 80


class Hash(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


def digest(content):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    function.restype = Hash
    value = function(content, ctypes.c_size_t(len(content)))
    return f"{value.high:016x}{value.low:016x}".encode()


def checksum(content):
    """Of a weights file's tensors and directory."""
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(bytes(content), ctypes.c_size_t(len(content)))


def entries(kind, cache="cache"):
    return sorted(Path(cache, kind).glob("*"))


def read_entry(path):
    return path.read_bytes()[HEADER:]


def rewrite_entry(path, content, version=1):
    covered = bytes([version]) + path.read_bytes()[VERSION + 1 : HEADER] + content
    path.write_bytes(b"OPSCOPEC" + digest(covered) + covered)


def edit_search(path, **members):
    rewrite_entry(path, json.dumps({**json.loads(read_entry(path)), **members}).encode())


def spoil_objects(cache="cache"):
    """Turns every 127.0f in the kernels into 63.5f: they still load and run, and are wrong."""
    spoiled = 0
    for path in entries("objects", cache):
        content = read_entry(path)
        spoiled += b"\0\0\xfe\x42" in content
        rewrite_entry(path, content.replace(b"\0\0\xfe\x42", b"\0\0\x7e\x42"))
    assert spoiled
