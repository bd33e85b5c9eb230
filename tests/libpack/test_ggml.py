"""A host packs ggml's blocks into its own memory, and gets blocks and rows back."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from support.helpers import report
from support.packing import HostMatrix, RefusedError, built_library, packed_records

BLOCK_TYPES = [
    *("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"),
    *("IQ4_NL", "IQ4_XS", "TQ1_0", "TQ2_0", "MXFP4", "NVFP4"),
]
FLOAT_TYPES = ["F16", "BF16", "F32"]
TYPES = [*BLOCK_TYPES, *FLOAT_TYPES]


@pytest.fixture(scope="module")
def library():
    return built_library()


def values_of(kind, blocks):
    with np.errstate(all="ignore"):
        return gguf.dequantize(blocks, Type[kind])


def random_blocks(kind, rows, cols):
    """Any bits that the type allows, less those that packing refuses."""
    weights, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    count = rows * cols // weights
    blocks = np.random.default_rng(Type[kind]).integers(256, size=(2 * count + 8, size), dtype="u1")
    if kind == "TQ2_0":
        blocks[:, :64] ^= blocks[:, :64] & blocks[:, :64] >> 1 & 0x55
    if kind == "MXFP4":
        blocks[:, 0] = blocks[:, 0] % 222 + 1
    return blocks[np.isfinite(values_of(kind, blocks)).all(1)][:count].reshape(rows, -1)


def packed(library, kind, blocks, count=1):
    weights, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    storage = library.library.opscope_ggml_storage(kind.encode()).decode()
    shape = len(blocks) // count, blocks.shape[1] // size * weights
    matrix = HostMatrix(library, storage, shape, count)
    matrix.from_ggml(kind, blocks)
    return matrix


def shapes_of(kind):
    """One block; ragged both ways; and rows that are longer than the packer takes at once."""
    block = gguf.GGML_QUANT_SIZES[Type[kind]][0]
    return [(1, block), (37, 3 * block), (16, 512), (19, 2304 + block)]


@pytest.mark.parametrize("kind", TYPES)
def test_rows_and_blocks_come_back_with_ggml_s_values(library, kind):
    for rows, cols in shapes_of(kind):
        blocks = random_blocks(kind, 3 * rows, cols)
        matrix, expected = packed(library, kind, blocks, count=3), values_of(kind, blocks)
        np.testing.assert_array_equal(matrix.rows(), expected)
        np.testing.assert_array_equal(matrix.rows(count=rows + 1), expected[: rows + 1])
        some = np.random.default_rng(0).integers(3 * rows, size=40)
        np.testing.assert_array_equal(matrix.rows(some), expected[some])
        np.testing.assert_array_equal(values_of(kind, matrix.to_ggml(kind, blocks)), expected)


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "TQ1_0", "TQ2_0", "BF16"])
def test_what_ggml_s_quantizer_wrote_comes_back_byte_for_byte(library, kind):
    blocks = gguf.quantize(np.random.default_rng(1).standard_normal((20, 512), "f4"), Type[kind])
    np.testing.assert_array_equal(packed(library, kind, blocks).to_ggml(kind, blocks), blocks)


def test_the_bytes_are_those_that_opscope_gen_packs(library):
    """Its buffer begins as zeros and ours does not, so this also covers the padding."""
    tensors = {
        f"{kind}.{index}": (kind, random_blocks(kind, *shape))
        for kind in TYPES
        for index, shape in enumerate(shapes_of(kind)[1::2])
    }
    writer = gguf.GGUFWriter("w.gguf", "llama")
    for name, (kind, blocks) in tensors.items():
        writer.add_tensor(name, blocks, raw_dtype=Type[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    Path("overrides").write_text("".join(f"{kind}.* format={kind}\n" for kind in FLOAT_TYPES))
    options = ("--overrides", "overrides", "--activations", "float", "--weights-only", "-o", "w")
    found = report("gen", "--tensor", "w.gguf", *options)["tensors"]
    assert [tensor["name"] for tensor in found] == list(tensors)
    for tensor, expected in zip(found, packed_records("w/weights.opw"), strict=True):
        matrix = packed(library, *tensors[tensor["name"]])
        assert matrix.fields.storage.decode() == tensor["storage"]
        np.testing.assert_array_equal(matrix.bytes, expected, tensor["name"])


@pytest.mark.parametrize("kind", ["Q4_K", "IQ4_NL", "MXFP4", "F16"])
def test_a_stack_is_its_matrices_whatever_the_threads(library, kind):
    blocks = random_blocks(kind, 5 * 300, 512)
    expected = np.concatenate([packed(library, kind, one).bytes for one in np.split(blocks, 5)])
    threaded = packed(built_library(threads=3), kind, blocks, count=5)
    np.testing.assert_array_equal(threaded.bytes, expected)
    np.testing.assert_array_equal(
        values_of(kind, threaded.to_ggml(kind, blocks)), values_of(kind, blocks)
    )
    with ThreadPoolExecutor(4) as threads:
        for matrix in threads.map(lambda _: packed(library, kind, blocks, count=5), range(4)):
            np.testing.assert_array_equal(matrix.bytes, expected)


def test_types_are_named_in_any_case(library):
    storage = library.library.opscope_ggml_storage
    assert storage(b"q4_K") == b"int4-g32z,scales=two-level,offsets=float"
    assert (storage(b"bf16"), storage(b"mxfp4")) == (b"bf16", b"mx-e2m1")
    assert [storage(name) for name in (b"iq2_xs", b"q8_1", b"", b"q4_0" * 99, None)] == [None] * 5


@pytest.mark.parametrize(
    ("kind", "at", "content", "message"),
    [
        ("Q4_0", 0, "007c", "a scale or an offset that is not finite"),
        ("Q4_1", 2, "01fe", "a scale or an offset that is not finite"),
        ("Q4_K", 2, "00fc", "a scale or an offset that is not finite"),
        ("Q6_K", 208, "ff7f", "a scale or an offset that is not finite"),
        ("TQ2_0", 63, "c0", "the code 3"),
        ("MXFP4", 0, "ff", "a scale or an offset that is not finite"),
        ("MXFP4", 0, "df", r"a scale above 2\^95"),
        ("MXFP4", 0, "00" * 16 + "10", r"weights with a scale of 2\^-127"),
        ("F16", 0, "00fc", "a weight that is not finite"),
        ("BF16", 0, "817f", "a weight that is not finite"),
        ("F32", 0, "0000807f", "a weight that is not finite"),
    ],
)
def test_what_the_kernels_would_get_wrong_is_declined(kind, at, content, message):
    blocks, patch = random_blocks(kind, 2 * 150, 512), list(bytes.fromhex(content))
    blocks[-1, -gguf.GGML_QUANT_SIZES[Type[kind]][1] :][at : at + len(patch)] = patch
    with pytest.raises(RefusedError, match=f"4: rows 294 to 299 of the {kind} .* {message}"):
        packed(built_library(threads=2), kind, blocks, count=2)


def test_mxfp4_s_blocks_of_zeros_are_taken(library):
    blocks = random_blocks("MXFP4", 3, 32)
    blocks[0], blocks[1, 0], blocks[2] = 0, 222, [0, *[0x88] * 16]
    np.testing.assert_array_equal(
        packed(library, "MXFP4", blocks).rows(), values_of("MXFP4", blocks)
    )


def test_weights_from_codes_go_to_ggml_only_if_it_holds_them(library):
    codes, ones = np.full((1, 256), 3, np.uint8), np.ones((1, 8))
    two_level = HostMatrix(library, "int4-g32z,scales=two-level,offsets=float", codes.shape)
    outer = {"codes": codes, "offsets": ones, "outer_scales": [1], "outer_offsets": [2]}
    two_level.from_codes({**outer, "scales": 63 * ones})
    assert (values_of("Q4_K", two_level.to_ggml("Q4_K", np.empty(144))) == 191).all()
    two_level.from_codes({**outer, "scales": 64 * ones})
    with pytest.raises(RefusedError, match="4: Q4_K cannot hold a group's factor of 64"):
        two_level.to_ggml("Q4_K", np.empty(144))
    table = HostMatrix(library, "lut4-g32,table-bytes=1", codes.shape)
    table.from_codes({"codes": codes, "scales": ones, "table": np.arange(16)})
    with pytest.raises(RefusedError, match="4: IQ4_NL has a fixed table"):
        table.to_ggml("IQ4_NL", np.empty(144))
    zeroed = HostMatrix(library, "mx-e2m1", codes.shape)
    zeroed.from_codes({"codes": codes, "scales": 0 * ones})
    assert not values_of("MXFP4", zeroed.to_ggml("MXFP4", np.empty(136))).any()


def test_a_type_that_does_not_suit_the_matrix_is_explained(library):
    blocks = random_blocks("Q4_0", 4, 64)
    for storage, cols, kind, message in (
        ("int4-g32", 64, "iq2_xs", "4: ggml's type iq2_xs is not supported"),
        ("int8-g32", 64, "q4_0", "1: Q4_0 goes with the storage int4-g32, not with int8-g32"),
        ("int4-g32", 48, "q4_0", "1: rows of 48 are not whole Q4_0 blocks of 32"),
    ):
        matrix = HostMatrix(library, storage, (4, cols))
        for call in (matrix.from_ggml, matrix.to_ggml):
            with pytest.raises(RefusedError, match=message):
                call(kind, blocks)
    for arguments, name in (((None, b"x"), "type"), ((b"q4_0", None), "blocks")):
        with pytest.raises(RefusedError, match=f"1: `{name}` is a null pointer"):
            matrix.call("from_ggml", *arguments, None)
