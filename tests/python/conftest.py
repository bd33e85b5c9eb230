"""Installs the package, and makes the bundles that its tests share."""

import importlib
import sys

import numpy as np
import pytest
from support.helpers import gaussian
from support.package import install_package
from swapping import EXACT, K, W, make


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("python")


@pytest.fixture(scope="session")
def site(folder):
    return install_package(folder)


@pytest.fixture(scope="session")
def opscope(site):
    sys.path.insert(0, str(site))
    yield importlib.import_module("opscope")
    sys.path.remove(str(site))


@pytest.fixture(scope="session")
def torch(opscope):
    importlib.import_module("opscope.torch")
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def path(folder):
    return make(folder, "w", {"w": W}, *EXACT)


@pytest.fixture(scope="session")
def int8(folder):
    return make(folder, "int8", {"w": W}, "--format", "int8")


@pytest.fixture(scope="session")
def scaled(folder):
    np.save(folder / "x.npy", gaussian(16, K, 2) * np.exp(3 * gaussian(1, K, 4)))
    options = ("--activations", "mx-e2m1", "--batch", "1", "--calibration", folder / "x.npy")
    return make(folder, "scaled", {"w": W}, "--format", "int8+outliers", *options)


@pytest.fixture(scope="session")
def pair(folder):
    tensors = {"encoder.a.weight": W, "encoder.b.weight": -W, "decoder.a.weight": 2 * W}
    return make(folder, "pair", tensors, *EXACT)
