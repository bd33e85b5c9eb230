"""What opscope-gen makes of a model's file, for the tests of its readers."""

import numpy as np
from support.helpers import decode, report, tool


def converted(path, *arguments):
    """Writes the weights of w.opscope, and returns the report."""
    return report("gen", path, "-o", "w.opscope", "--weights-only", *arguments)


def assert_layers(path, matrices, *arguments, tolerance=0):
    """Those layers and no others. Returns the report's tensors by name."""
    found = {tensor["name"]: tensor for tensor in converted(path, *arguments)["tensors"]}
    assert set(found) == set(matrices)
    for name, expected in matrices.items():
        actual = decode("--name", name)
        assert actual.shape == expected.shape, name
        np.testing.assert_allclose(actual, expected, tolerance, err_msg=name)
    return found


def assert_floats(path, matrices, *arguments):
    return assert_layers(path, matrices, "--format", "f32", *arguments)


def refusal(path, *arguments):
    return tool("probe", path, *arguments, status=2).stderr
