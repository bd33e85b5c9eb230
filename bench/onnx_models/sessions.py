"""A session through either of ONNX Runtime's interfaces, with or without the provider."""

import subprocess
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]

Array = np.ndarray[Any, Any]
Feeds = Mapping[str, Array]
WHEEL_LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))


class Session(Protocol):
    def run(self, feeds: Feeds, seconds: float = 0) -> tuple[Array, float]:
        """Runs once, and then for that long. Returns the first output, and a later run's time."""


@cache
def provider_devices(provider: Path) -> list[Any]:
    onnxruntime.register_execution_provider_library("opscope", str(provider))
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == "opscope"]


class PythonSession:
    def __init__(
        self, model: Path, threads: int, provider: Path | None, options: Mapping[str, str]
    ) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        if provider:
            settings.add_provider_for_devices(provider_devices(provider), options)
        self.session = onnxruntime.InferenceSession(model, settings)

    def run(self, feeds: Feeds, seconds: float = 0) -> tuple[Array, float]:
        output = self.session.run(None, feeds)[0]
        start, runs = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            self.session.run(None, feeds)
            runs += 1
        return output, (time.perf_counter() - start) / runs if runs else 0


class CSession:
    """Talks to c_host.c, which does the timing."""

    def __init__(
        self,
        model: Path,
        threads: int,
        provider: Path | None,
        options: Mapping[str, str],
        host: Path,
        runtime: Path = WHEEL_LIBRARY,
    ) -> None:
        ours = [provider, *(word for pair in options.items() for word in pair)] if provider else []
        command = list(map(str, [host, runtime, model, threads, *ours]))
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.read_line()

    def read_line(self) -> list[bytes]:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"the C host ended with status {self.close()}")
        return line.split()

    def run(self, feeds: Feeds, seconds: float = 0) -> tuple[Array, float]:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests
        assert replies
        requests.write(f"{seconds} {len(feeds)}\n".encode())
        for name, array in feeds.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            heading = " ".join(map(str, (name, kind, array.ndim, *array.shape)))
            requests.write(f"{heading}\n".encode() + array.tobytes())
        requests.flush()
        seconds_per_run = float(self.read_line()[0])
        number, _, *shape = map(int, self.read_line()[1:])
        output = np.empty(shape, onnx.helper.tensor_dtype_to_np_dtype(number))
        output.reshape(-1)[:] = np.frombuffer(replies.read(output.nbytes), output.dtype)
        return output, seconds_per_run

    def close(self) -> int:
        """Returns the host's exit status."""
        self.process.communicate()
        return self.process.returncode
