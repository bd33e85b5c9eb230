"""Notices a change to a weight that stays in memory, and which the kernel would ignore.

PyTorch counts writes, but not those through `.data` or NumPy, or in inference mode. So the storage
is also marked copy-on-write, with nothing to share it: whoever asks to write clears the mark.
"""

import threading
import zlib

import torch

# While one thread marks a storage it is briefly shared, and another's checksum would move it.
INSPECTING = threading.Lock()


class WriteGuard:
    def __init__(self, weight: torch.Tensor) -> None:
        self.checksum = checksum(weight)
        if not mark_copy_on_write(weight):
            with torch.inference_mode(weight.is_inference()):
                weight.data = weight.data.clone()
        self.renew(weight)

    def renew(self, weight: torch.Tensor) -> None:
        self.is_marked = mark_copy_on_write(weight)
        self.version_stamp = version_stamp(weight)

    def is_intact(self, weight: torch.Tensor, is_compiled: bool) -> bool:
        """A copy has a new stamp and the same values, so a new stamp only prompts a look.

        Compiled code clears the mark by reading, which would cost a checksum in every call.
        """
        lost_mark = self.is_marked and not is_compiled and not torch._C._is_cow_tensor(weight)
        if lost_mark or version_stamp(weight) != self.version_stamp:
            with INSPECTING:
                if checksum(weight) != self.checksum:
                    return False
                self.renew(weight)
        return True


def mark_copy_on_write(weight: torch.Tensor) -> bool:
    """False if the memory is not PyTorch's own, as when it is a mapped file's."""
    try:
        torch._lazy_clone(weight.detach())
    except RuntimeError:
        return False
    return True


def version_stamp(weight: torch.Tensor) -> object:
    version = None if weight.is_inference() else weight._version
    return version, memory_identity(weight)


def memory_identity(tensor: torch.Tensor) -> object:
    """Where its values are. Asking for their address would clear the mark."""
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.stride(), tensor.shape


def checksum(weight: torch.Tensor) -> object:
    return weight.shape, zlib.crc32(weight.detach().cpu().contiguous().view(torch.uint8).numpy())
