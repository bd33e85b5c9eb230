"""Small ONNX models, written by the onnx package. Importing this needs the full tier."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

ORT_OPERATORS = {"FusedMatMul", "MatMulNBits", "DynamicQuantizeMatMul", "MatMulBnb4"}


def node(operator, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" is an input that is left out."""
    domain = attributes.pop("domain", "com.microsoft" if operator in ORT_OPERATORS else "")
    names = [name.strip("-") for name in inputs.split()]
    return helper.make_node(operator, names, outputs.split(), domain=domain, **attributes)


def tensor(name, values):
    if isinstance(values, TensorProto):
        return values
    return numpy_helper.from_array(np.asarray(values), name)


def graph(nodes, tensors=None, inputs="x", outputs="y"):
    def described(names):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in names.split()]

    initializers = [tensor(name, values) for name, values in (tensors or {}).items()]
    return helper.make_graph(nodes, "g", described(inputs), described(outputs), initializers)


def model(nodes, tensors=None, opset=21, **ends):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph(nodes, tensors, **ends), opset_imports=opsets, ir_version=10)


def save(nodes, tensors=None, **options):
    onnx.save(model(nodes, tensors, **options), "m.onnx")


def run(x, path="m.onnx"):
    """What ONNX Runtime gives for the graph as it is written, with nothing fused."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0]


def weights_by_running(cols, path="m.onnx"):
    """N x K, of a graph that computes Y = X W^T."""
    return run(np.eye(cols, dtype=np.float32), path).T
