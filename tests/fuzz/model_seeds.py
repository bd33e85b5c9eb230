"""Small models that PyTorch and the onnx package write, as torch.c and onnx.c take them."""

import io
import zipfile

import ml_dtypes
import numpy as np

SEPARATOR = b"\n@@"


def torch_file(make, **options):
    import torch  # which is slow, and which most targets do not need

    out = io.BytesIO()
    torch.save(make(torch), out, **options)
    return out.getvalue()


def training_checkpoint(torch):
    notes = [np.float64(1), 2**70, -70000, 300, 0.5, b"a", {1}, None, torch.Size([2]), (1, 2, 3)]
    optimizer = {"state": {0: torch.ones(1, 1)}, "param_groups": []}
    return {"model": torch.nn.Linear(2, 2).state_dict(), 1: notes, "optimizer": optimizer}


def views(torch):
    whole = torch.ones(4, 3, dtype=torch.bfloat16)
    return {"a": whole.T, "b": whole[1::2, 1:], "experts": whole.expand(2, 4, 3), "e": whole[:0]}


def with_attributes(torch):
    tensors = [torch.ones(2, 2), torch.nn.Parameter(torch.ones(2, 2))]
    for tensor in tensors:
        tensor.note = 1
    return [*tensors, (torch.ones(1) * 1j).conj()]


def scaled(torch):
    codes = torch.ones(16, 2).to(torch.float8_e4m3fn).T
    return {"a.weight": codes, "a.weight_scale": torch.ones(2, 1)}


def torch_seeds():
    for make in training_checkpoint, views, with_attributes, scaled, lambda torch: torch.eye(2):
        for protocol in 2, 4:
            with zipfile.ZipFile(io.BytesIO(torch_file(make, pickle_protocol=protocol))) as archive:
                yield SEPARATOR.join(
                    name.partition("/")[2].encode() + b"\n" + archive.read(name)
                    for name in archive.namelist()
                    if "/data" in name or "byteorder" in name
                )


def onnx_seeds():
    from onnx import TensorProto, helper, numpy_helper

    def node(text, **attributes):
        """As "OUTPUT... = OPERATOR INPUT...", where "ms." is ONNX Runtime's domain."""
        outputs, (operator, *inputs) = (side.split() for side in text.split("="))
        domain = "com.microsoft" if operator.startswith("ms.") else None
        operator = operator.removeprefix("ms.")
        return helper.make_node(operator, inputs, outputs, domain=domain, **attributes)

    def graph(*nodes, **tensors):
        stored = [
            numpy_helper.from_array(tensor, name) if isinstance(tensor, np.ndarray) else tensor
            for name, tensor in tensors.items()
        ]
        nodes = [node(step) if isinstance(step, str) else step for step in nodes]
        return helper.make_graph(nodes, "g", [helper.make_empty_tensor_value_info("x")], [], stored)

    def model(*nodes, **tensors):
        return helper.make_model(graph(*nodes, **tensors)).SerializeToString()

    def ones(kind, *shape):
        return np.ones(shape, kind)

    w, one, codes = ones("f4", 2, 3), ones("f4"), ones("i1", 4, 2)
    yield model(node("y = Gemm x w", transB=1, alpha=2.0), "z = MatMul w x", w=w)
    turned = [node("t = Transpose w", perm=[1, 0]), node("c = Cast t", to=1), "i = Identity c"]
    yield model(*turned, "y = MatMul x i", "g = Gather w x", "m = Mul w w", "n = Gemm x m", w=w)
    yield model("y = MatMul x s", "z = Conv x c", s=ones("f2", 2, 2, 3), c=ones("f8", 2, 2, 1, 1))
    yield model("y = ms.EmbedLayerNormalization x x w w", "z = ms.QMoE x x w", w=w)
    inner = graph(node("w = Constant", value=numpy_helper.from_array(w)), "y = MatMul x w")
    yield model(node("y = If x", then_branch=inner, else_branch=graph("y = MatMul x w")), w=w)
    for kind in "FLOAT", "DOUBLE", "FLOAT16", "INT64", "UINT32", "INT4":
        listed = helper.make_tensor("w", getattr(TensorProto, kind), [2, 2], [1, 2, 3, 4])
        yield model("y = MatMul x w", w=listed)
    external = TensorProto(name="w", dims=[2, 3], data_type=1, data_location=TensorProto.EXTERNAL)
    for key, value in ("location", "./data"), ("offset", "08"), ("length", "24"):
        external.external_data.add(key=key, value=value)
    yield model("y = MatMul x w", w=external) + SEPARATOR + bytes(32)

    for kind in "u1", ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.float8_e4m3fn:
        for shape, settings in ((), {}), ((3,), {}), ((2, 3), {"axis": 0, "block_size": 16}):
            tensors = {"w": ones(kind, 17, 3), "s": ones("f2", *shape), "z": np.zeros(shape, kind)}
            yield model(node("d = DequantizeLinear w s z", **settings), "y = MatMul x d", **tensors)
    yield model("g = Gather w x", "y = DequantizeLinear g s", w=codes, s=one)
    scaling = ["e = Add p x", "c = CastLike e x", "m = Mul a s", "y = Mul c m"]
    for product, w in ("MatMulInteger", codes), ("ConvInteger", ones("i1", 2, 2, 1)):
        steps = ["q a b = DynamicQuantizeLinear x", f"p = {product} q w b z", *scaling]
        yield model(*steps, w=w, s=one, z=ones("i1"))
    yield model("y = ms.QGemm x x x w s z", w=codes, s=ones("f4", 2), z=ones("i1", 2))
    nbits = node("y = ms.MatMulNBits x w s z g", K=20, N=2, bits=4, block_size=16)
    order = (np.arange(20) // 16).astype("i4")[::-1].copy()
    for zeros in ones("u1", 2), ones("f4", 2, 2):
        yield model(nbits, w=ones("u1", 2, 2, 8), s=ones("f4", 4), z=zeros, g=order)
