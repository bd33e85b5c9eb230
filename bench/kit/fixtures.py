"""Records a GPU's outputs for each matrix instruction, and replays them on the simulator.

    fixtures record FILE.npz             prints the instructions that the GPU refused
    fixtures replay FILE.npz LIBRARY     prints how many outputs of each have the same bits

The file holds the PTX and the inputs too, so it stays valid however instructions.py changes.
"""

import json
import os
import sys
from typing import Any

import numpy as np

from .cuda_driver import Gpu
from .instructions import inputs_of, instructions_of, ptx_of
from .results import Json, KitError


def record(path: str) -> Json:
    gpu = Gpu()
    arrays: dict[str, Any] = {"card": gpu.name, "capability": gpu.capability}
    refused = {}
    for instruction in instructions_of(gpu.capability):
        name, ptx = instruction.name, ptx_of(instruction, gpu.capability)
        inputs = inputs_of(instruction)
        try:
            arrays[f"{name}/outputs"] = gpu.run(ptx, inputs)
            arrays |= {f"{name}/ptx": ptx, f"{name}/inputs": inputs}
        except KitError as error:
            refused[name] = str(error)
    np.savez_compressed(path, **arrays)
    return refused


def replay(path: str, library: str) -> Json:
    arrays = np.load(path)
    os.environ["PTXSIM_DEVICES"] = f"sm_{arrays['capability']}"
    simulator = Gpu(library)
    compared: Json = {}
    for name in [key.removesuffix("/ptx") for key in arrays if key.endswith("/ptx")]:
        recorded = arrays[f"{name}/outputs"]
        compared[name] = {"outputs": recorded.size, "identical": 0}
        try:
            outputs = simulator.run(str(arrays[f"{name}/ptx"]), arrays[f"{name}/inputs"])
            compared[name]["identical"] = int(np.sum(outputs == recorded))
        except KitError as error:
            compared[name]["failure"] = str(error)
    return compared


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", file]:
            print(json.dumps(record(file)))
        case ["replay", file, driver]:
            print(json.dumps(replay(file, driver)))
        case _:
            sys.exit(__doc__)
