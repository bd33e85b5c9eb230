"""A program packs its own weights for a kernel library, and runs weights and kernels made apart."""

import ctypes as c
import os
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.entries import checksum
from support.helpers import (
    BRIEF,
    BUILD,
    SOURCE,
    decode,
    error,
    gaussian,
    multiply,
    product,
    report,
    run,
    tool,
)
from support.packing import (
    LAYOUTS,
    POINTER,
    WORD,
    HostMatrix,
    Matrix,
    Packer,
    Plan,
    RefusedError,
    built_library,
    offering,
    packed_records,
    sized,
    table_of,
)

EXAMPLE = SOURCE / "examples" / "packing.c"
SHAPE = ROWS, COLS = 70, 300
WEIGHTS, X = gaussian(*SHAPE, seed=1), gaussian(5, COLS, seed=2)
RNG = np.random.default_rng(3)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Kernels for int8 and int4-g32, tuned on other weights."""
    folder = tmp_path_factory.mktemp("library")
    np.savez(folder / "w.npz", eight=gaussian(*SHAPE), four=gaussian(*SHAPE))
    (folder / "overrides").write_text("four format=int4-g32\n")
    options = ("--overrides", "overrides", "--activations", "float", "--arch", "portable")
    tool(
        "gen", "--tensor", "w.npz", *BRIEF, *options, "--cache-dir", "c", "-o", "model", cwd=folder
    )
    return folder / "model"


def check_example(program):
    WEIGHTS.tofile("w.f32")
    with Path("w.f32").open("rb") as values:
        done = run(program, *SHAPE, stdin=values)
    assert done.stderr.startswith("int8, with an error of 0.00")
    assert error(np.array(done.stdout.split(), float), WEIGHTS.sum(1, np.float64)) < 0.012


def test_example_links_statically_beside_names_that_the_library_uses(library):
    settings = {**os.environ, "PKG_CONFIG_PATH": str(library / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "opscope-model", "opscope-pack", env=settings)
    Path("own.c").write_text(
        "int scalar_quantize_as, allocate, with_context, kmeans, dot_product;\n"
    )
    run("cc", "-Wall", "-Werror", EXAMPLE, "own.c", *shlex.split(flags.stdout))
    check_example("./a.out")
    assert set(re.findall(r"(lib\S+)\.so\S* =>", run("ldd", "a.out").stdout)) == {"libc", "libm"}


def test_example_links_the_shared_libraries_and_the_header_is_cxx(library):
    Path("header.cc").write_text("#include <opscope_pack.h>\nopscope_codes codes;\n")
    libraries = ("-lopscope-model", "-lopscope-pack", "-lopscope", f"-Wl,-rpath,{library}/lib")
    run("cc", EXAMPLE, "header.cc", f"-I{library}/include", f"-L{library}/lib", *libraries)
    check_example("./a.out")
    linked = set(re.findall(r"lib(\S+)\.so\S* =>", run("ldd", "a.out").stdout))
    assert linked == {"c", "m", "opscope", "opscope-model", "opscope-pack"}


def test_example_links_with_cmake(library):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(example C)\n"
        "find_package(opscope-model REQUIRED)\nfind_package(opscope-pack REQUIRED)\n"
        f'add_executable(packing "{EXAMPLE}")\n'
        "target_link_libraries(packing opscope::model opscope::pack)\n"
    )
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={library}")
    run("cmake", "--build", "out")
    check_example("out/packing")


def test_nothing_names_the_build(library):
    for name in ("libopscope.a", "libopscope.so", "libopscope-pack.a", "libopscope-pack.so.0"):
        assert not re.search(
            r"build-id|\.debug", run("readelf", "-SW", library / "lib" / name).stdout
        )


def test_the_budget_picks_among_the_library_s_formats(library):
    packer = Packer(library)
    for name, budget, storage in (("fine", 0, b"int8"), ("coarse", 0.1, b"int4-g32")):
        result = packer.floats(WEIGHTS, name=name, max_error=budget)
        assert (result.storage, result.activations) == (storage, b"float")
    with pytest.raises(RefusedError, match=r"4: w: .* int8, has an error of 0\.00\d+, past 0\.001"):
        packer.floats(WEIGHTS, max_error=0.001)
    saved = packer.save()
    decoded = decode("--name", "coarse", bundle=saved)
    assert error(decoded, WEIGHTS) == pytest.approx(result.error, rel=1e-5)
    y = multiply(X, "--name", "coarse", "--kernels", library, bundle=saved)
    assert error(y, product(X, decoded)) < 1e-5
    assert tool("run", saved, "--kernels", library, "--verify").stdout.count("verified") == 2
    timed = report("run", saved, "--kernels", library, "--bench", "--batch", "1", "--name", "fine")
    assert timed["tensors"][0]["kernels"][0]["microseconds"] > 0


@pytest.mark.parametrize(
    "name",
    ["int8", "int4-g32z", "lut4-row", "sparse24-int8", "mx-e2m1", "int3-g32+outliers", "bf16"],
)
def test_floats_pack_to_the_bytes_that_opscope_gen_writes(library, name):
    np.save("w.npy", WEIGHTS)
    options = ("--format", name, "--activations", "float", "--weights-only", "-o", "alone")
    storage = report("gen", "--tensor", "w.npy", *options)["tensors"][0]["storage"]
    packer = Packer(library, offering(SHAPE, storage, "f32"), threads=2)
    packer.floats(WEIGHTS, format=name)
    assert packer.save().read_bytes() == Path("alone/weights.opw").read_bytes()


def test_a_table_too_wide_for_a_library_s_int16_plans_is_refused(library):
    packer = Packer(library, offering(SHAPE, "lut1,table-bytes=4", activations="int16"))
    codes = np.ones(SHAPE, np.uint8)
    codes[1:, ::2] = 0
    arrays = {"codes": codes, "scales": np.ones(ROWS)}
    packer.codes(SHAPE, arrays | {"table": [1, 0.3]}, name="narrow", format="lut1")
    with pytest.raises(RefusedError, match="entries differ too much in size for int16"):
        packer.codes(SHAPE, arrays | {"table": [1, 1e-6]}, format="lut1")


def test_type_stride_and_order_do_not_change_the_bytes(library):
    weights = (WEIGHTS * 16).round() / 16  # which every type holds
    wide = np.pad(weights, 3, constant_values=np.nan)
    views = (
        weights,
        wide[3:-3, 3:-3],
        np.asfortranarray(wide)[3:-3, 3:-3],
        np.asfortranarray(weights.astype(np.float16)),
        (weights.view(np.uint32) >> 16).astype(np.uint16),
    )
    packed = set()
    for view in views:
        packer = Packer(library)
        packer.floats(view, format="int4-g32")
        packed.add(packer.save().read_bytes())
    assert len(packed) == 1


def packed_bytes(packer):
    packer.floats(WEIGHTS, format="int4-g32")
    start, size = packer.finish()
    return c.string_at(start, size.value)


def test_packing_starts_no_thread(library):
    """A copy of the library, since one that is loaded already could have started its own."""
    packer = Packer(Path(shutil.copytree(library, "copy")).resolve())
    threads = set(Path("/proc/self/task").iterdir())
    packed_bytes(packer)
    assert set(Path("/proc/self/task").iterdir()) <= threads


def test_packers_on_several_threads_give_the_same_bytes(library):
    packers = [Packer(library, threads=1 + i % 2) for i in range(8)]
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(packed_bytes, packers)) == {packed_bytes(Packer(library))}


def integers(limit, cols=COLS, rows=ROWS):
    return RNG.integers(0, limit, (rows, cols), np.uint8)


def f16_values(cols, rows=ROWS):
    return RNG.uniform(-2, 2, (rows, cols)).astype(np.float16).astype(np.float32)


def expand_groups(values, width=32, height=1):
    return values.astype(np.float32).repeat(width, 1).repeat(height, 0)[:ROWS, :COLS]


def quantized():
    """Each storage's arrays, and the weights that they stand for."""
    codes, scales, zeros, offsets = integers(16), f16_values(10), integers(16, 10), f16_values(10)
    values, row_scales = codes.astype(np.float32), gaussian(ROWS, 1)
    plain = {"codes": codes, "scales": scales}
    yield "int4-g32", plain, (values - 8) * expand_groups(scales)
    yield (
        "int4-g32,scales=f32",
        {**plain, "scales": scales / 3},
        (values - 8) * expand_groups(scales / 3),
    )
    signed = integers(256).view(np.int8)
    yield "int8", {"codes": signed, "scales": row_scales}, signed * row_scales
    trits = integers(3)
    yield "ternary", {"codes": trits, "scales": row_scales}, (trits.view(np.int8) - 1) * row_scales
    order, shuffled = RNG.permutation(COLS), np.empty(SHAPE, np.float32)
    shuffled[:, order] = (values - expand_groups(zeros)) * expand_groups(scales)
    yield "int4-g32z,gathered", {**plain, "zero_points": zeros, "columns": order}, shuffled
    factors = f16_values(COLS, 1)
    weights = (values - 8) * expand_groups(scales) * factors
    yield "int4-g32,column-scales", {**plain, "column_scales": factors}, weights
    weights = values * expand_groups(scales) + expand_groups(offsets)
    yield "int4-g32z,offsets=float", {**plain, "offsets": offsets}, weights
    levels = {"scales": integers(64, 10), "offsets": integers(64, 10)}
    outer = {"outer_scales": f16_values(2), "outer_offsets": f16_values(2)}
    scale, offset = (
        expand_groups(levels[key]) * expand_groups(outer[f"outer_{key}"], 256) for key in levels
    )
    for details in ("scales=two-level", "scales=f32"):
        yield (
            f"int4-g32z,{details},offsets=float",
            {**plain, **levels, **outer},
            values * scale + offset,
        )
    for size, table in ((4, gaussian(1, 16)[0]), (1, np.linspace(-127, 113, 16, dtype=np.float32))):
        yield (
            f"lut4-g32,table-bytes={size}",
            {**plain, "table": table},
            table[codes] * expand_groups(scales),
        )
    fp4 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
    powers = 2.0 ** -zeros.astype(int)
    yield "mx-e2m1", {"codes": codes, "scales": powers}, fp4[codes] * expand_groups(powers)
    fp8, blocks = integers(0x7C) | integers(2) << 7, f16_values(3, 1)
    weights = (fp8.astype(np.uint16) << 8).view(np.float16) * expand_groups(blocks, 128, 128)
    yield "fp8-e5m2-b128", {"codes": fp8, "scales": blocks}, weights
    positions = np.sort(RNG.random((ROWS, COLS // 4, 4)).argsort()[..., :2])
    kept, pruned = f16_values(COLS // 2).astype(np.float16), np.zeros((ROWS, COLS // 4, 4))
    np.put_along_axis(pruned, positions, kept.reshape(positions.shape), 2)
    yield "sparse24-f16", {"codes": kept, "positions": positions}, pruned.reshape(SHAPE)


QUANTIZED = {storage: rest for storage, *rest in quantized()}


@pytest.mark.parametrize("storage", QUANTIZED)
def test_codes_come_back_exactly_from_every_layout(library, storage):
    arrays, weights = QUANTIZED[storage]
    packer = Packer(library, offering(SHAPE, storage, "int4-g32"))
    for target in range(len(LAYOUTS)):
        result = packer.codes(SHAPE, arrays, format=storage.split(",")[0], target=target)
        assert (result.storage.decode(), result.error) == (storage, 0)
    saved = packer.save()
    for target in LAYOUTS:
        np.testing.assert_array_equal(decode("--target", target, bundle=saved), weights)


def test_codes_run_on_the_library_s_kernels(library):
    packer = Packer(library)
    for name in ("int8", "int4-g32"):
        packer.codes(SHAPE, QUANTIZED[name][0], name=name, format=name)
    for name in ("int8", "int4-g32"):
        y = multiply(X, "--name", name, "--kernels", library, bundle=packer.save())
        assert error(y, product(X, QUANTIZED[name][1])) < 1e-5


@pytest.mark.parametrize(
    ("storage", "array", "value", "message"),
    [
        ("int4-g32", "codes", 16, "1: w: the code at row 0, column 7 is 16, outside 0 to 15"),
        ("ternary", "codes", 3, "1: .* is 3, outside 0 to 2"),
        ("int4-g32", "scales", 0.1, r"4: .* scales\[7\] is 0.100000001, which is not exactly f16"),
        ("int4-g32", "scales", np.inf, r"1: w: scales\[7\] is not finite"),
        ("int4-g32", "scales", None, "1: w: int4-g32 needs `scales`"),
        ("int4-g32z,gathered", "zero_points", None, "1: w: int4-g32z needs `zero_points`"),
        ("int4-g32z,gathered", "columns", COLS, r"1: w: columns\[7\] is 300"),
        ("int4-g32z,scales=two-level,offsets=float", "offsets", 128, "4: .* a signed byte"),
        ("lut4-g32,table-bytes=1", "table", 0.5, r"4: .* table\[7\] is 0.5"),
        ("mx-e2m1", "scales", 3, "4: .* not exactly a power of two"),
        ("fp8-e5m2-b128", "codes", 0x7F, "1: w: row 0, column 7 is NaN"),
        ("sparse24-f16", "positions", 4, r"1: w: positions\[6\]"),
    ],
)
def test_codes_that_cannot_be_held_are_refused_by_name(library, storage, array, value, message):
    arrays, name = dict(QUANTIZED[storage][0]), storage.split(",")[0]
    invalid = arrays.pop(array).copy()
    if value is not None:
        invalid.flat[7] = value
        arrays[array] = invalid
    packer = Packer(library, offering(SHAPE, storage))
    with pytest.raises(RefusedError, match=message):
        packer.codes(SHAPE, arrays, format=name)
    packer.codes(SHAPE, QUANTIZED[storage][0], format=name)


def test_mistakes_are_explained(library):
    packer, invalid = Packer(library), WEIGHTS.copy()
    invalid[3, 4] = np.nan
    unusable = Packer(library, offering(SHAPE, "lowrank-8", "int4-g32,scales=two-level"))
    packer.floats(WEIGHTS, name="twice")
    mistakes = {
        "1: w: row 3, column 4 is NaN": lambda: packer.floats(invalid),
        "1: twice: it is packed already": lambda: packer.floats(WEIGHTS, name="twice"),
        "1: w: unknown format 'q4'": lambda: packer.floats(WEIGHTS, format="q4"),
        "4: w: .* no plan for 69 x 300": lambda: packer.floats(WEIGHTS[1:]),
        "4: w: .* no plan for 70 x 300 on this target": lambda: packer.floats(WEIGHTS, target=1),
        "4: w: .* no plan for f16 .* int8 with float": lambda: packer.floats(WEIGHTS, format="f16"),
        "4: w: .* lowrank-8: .* SVD.* two-level scales": lambda: unusable.floats(WEIGHTS),
        "1: no tensor has been packed": unusable.finish,
        "1: w: the packer is finished": lambda: packer.finish() and packer.floats(WEIGHTS),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(RefusedError, match=message):
            mistake()


def open_memory(packer, table, start, size):
    model = POINTER()
    packer.call("open_memory", c.byref(table), start, size, c.byref(model))
    return model


def test_weights_in_memory_are_checked(library):
    packer = Packer(library)
    packer.floats(WEIGHTS)
    start, size = packer.finish()
    with pytest.raises(RefusedError, match=r"1: .* multiple of 64"):
        open_memory(packer, packer.table, POINTER(start.value + 8), size)
    with pytest.raises(RefusedError, match=r"2: .* truncated"):
        open_memory(packer, packer.table, start, WORD(size.value - 1))
    c.c_uint8.from_address(start.value + 100).value ^= 1
    with pytest.raises(RefusedError, match=r"2: .* damaged"):
        open_memory(packer, packer.table, start, size)


def test_a_record_that_is_too_small_for_its_plan_is_not_run(library):
    packer = Packer(library)
    packer.floats(WEIGHTS)
    whole = np.fromfile(packer.save(), np.uint8)
    header = whole[:48].view(np.uint64)
    for field in (7, 10):  # rows, and data_size
        record = whole[header[3] :][:96].view(np.uint64)
        record[field] -= 1
        record[11] = checksum(whole[record[9] :][: record[10]])
        header[5] = checksum(whole[header[3] :][: header[4]])
        whole.tofile("short.opw")
        done = tool("run", "short.opw", "--kernels", library, "--bench", status=2)
        assert "have the size of" in done.stderr
        model = POINTER()
        assert packer.library.opscope_open(c.byref(packer.table), b"short.opw", c.byref(model)) == 0
        assert packer.library.opscope_bind(model, None, c.byref(POINTER())) == 2
        record[field] += 1


def test_plans_for_other_weights_and_types_are_skipped(library):
    packer = Packer(library)
    packer.floats(WEIGHTS)
    f32_plans = [packer.table.plans[i].contents for i in range(packer.table.count)]
    f16_plans = [Plan.from_buffer_copy(plan) for plan in f32_plans]
    for plan in f16_plans:
        plan.io_type = 1
    table = table_of(
        [Plan(b"strips1 int8 1x1 float", b"other", b"", 2, 0, 4), *f16_plans, *f32_plans]
    )
    model = open_memory(packer, table, *packer.finish())
    assert packer.library.opscope_vulkan_features(model) == 0
    device = sized(target=WORD, arch=POINTER, context=POINTER, number=WORD, io_types=WORD)
    info, instance = sized(others=WORD * 8, io_type=c.c_int)(), POINTER()
    packer.library.opscope_at.restype = POINTER
    for io_types, io_type in ((0, 0), (2, 1), (5, 0)):
        packer.call("bind", model, c.byref(device(io_types=io_types)), c.byref(instance))
        op = POINTER(packer.library.opscope_at(instance, WORD(0)))
        packer.call("describe", op, WORD(1), c.byref(info))
        assert info.io_type == io_type
    with pytest.raises(RefusedError, match=r"4: .* that type of X for 'w' .* X of f16"):
        packer.call("bind", model, c.byref(device(io_types=4)), c.byref(instance))


def test_weights_alone_run_with_a_library_and_either_half_names_the_other(library):
    np.save("w.npy", WEIGHTS)
    tool("gen", "--tensor", "w.npy", "--weights-only", "--kernels", library, "-o", "alone")
    y = multiply(X, "--kernels", library, bundle="alone")
    assert error(y, product(X, decode(bundle="alone"))) < 1e-5
    tool("run", "alone", "--kernels", library, "--verify")
    assert "add --kernels" in tool("run", "alone", "--verify", status=2).stderr
    assert "no kernels" in tool("run", "alone", "--kernels", "alone", "--verify", status=2).stderr
    tool("cache", "export", "--cache-dir", library.parent / "c", "-o", "kernels")
    assert "no weights" in tool("run", "kernels", "--verify", status=2).stderr

    tool("gen", "--tensor", "w.npy", "--weights-only", "--format", "f16", "-o", "other")
    message = tool("run", "other", "--kernels", library, "--verify", status=3).stderr
    assert re.search(r"no cpu plan for 'w' .* that shape it has .* int4-g32 70x300", message)
    shutil.copytree(library, "damaged")
    Path("damaged/lib/libopscope-model.so").write_bytes(b"")
    assert (
        "has changed" in tool("run", "alone", "--kernels", "damaged", "--verify", status=1).stderr
    )


def test_no_bundle_takes_the_packer_s_name():
    np.save("pack.npy", WEIGHTS)
    done = tool("gen", "--tensor", "pack.npy", "--bundle-name", "pack", status=2)
    assert "taken by libopscope-pack" in done.stderr
    tool("gen", "--tensor", "pack.npy", "--weights-only")
    assert '"name": "pack_model"' in next(Path().glob("*/manifest.json")).read_text()


ANY_SHAPE = ("*", "*")
OPEN_STORAGES = (
    *("int4-g32", "int4-g32z,offsets=float", "int5-g32", "int8", "int8-g32", "f16", "bf16", "f32"),
    *("int6-g16,scales=two-level", "lut4-g32,table-bytes=1", "int8+outliers,columns=*"),
)


def with_outliers():
    weights = WEIGHTS.copy()
    weights[:, [7, 200]] *= 100
    return weights


def test_open_plans_take_any_shape(library):
    packer = Packer(library, offering(ANY_SHAPE, *OPEN_STORAGES))
    for index, (weights, options, storage) in enumerate(
        [
            (WEIGHTS, {}, "int8"),
            (gaussian(300, 1000), {"max_error": 0.06}, "int5-g32"),
            (WEIGHTS[:3], {"format": "bf16"}, "bf16"),
            (with_outliers(), {}, "int8+outliers,columns=2"),
            (WEIGHTS, {"format": "int8+outliers"}, "int8+outliers,columns=3"),
        ]
    ):
        assert packer.floats(weights, name=f"w{index}", **options).storage.decode() == storage
    arrays, weights = QUANTIZED["int4-g32"]
    packer.codes(SHAPE, arrays, format="int4-g32")
    for shape, message in (((0, 5), "needs `rows`"), ((1 << 40, 5), "past the limit")):
        with pytest.raises(RefusedError, match=f"1: bad: .*{message}"):
            packer.codes(shape, arrays, name="bad", format="int4-g32")
    with pytest.raises(RefusedError, match=r"4: bad: .* no plan for int3 .*outliers,columns=\*"):
        packer.floats(WEIGHTS, name="bad", format="int3")
    saved = packer.save()
    np.testing.assert_array_equal(decode("--name", "w", bundle=saved), weights)
    assert error(decode("--name", "w3", bundle=saved), with_outliers()) < 0.002


def test_plans_for_the_shape_win_if_they_will_do(library):
    tables = offering(ANY_SHAPE, "int4-g32", "int8", "f32"), offering(SHAPE, "f16")
    plans = [table.plans[i].contents for table in tables for i in range(table.count)]
    packer = Packer(library, table_of(plans))
    assert packer.floats(WEIGHTS, name="exact").storage == b"f16"
    assert packer.floats(WEIGHTS[1:], name="other shape").storage == b"int8"
    assert packer.floats(WEIGHTS, name="other format", format="int4-g32").storage == b"int4-g32"
    assert packer.floats(WEIGHTS, name="finer", max_error=1e-6).storage == b"f32"


@pytest.mark.parametrize(
    "storage",
    [
        *("int8", "int3-g16z", "lut4-row,table-bytes=2", "lut7,table-bytes=4", "sparse24-int4-g32"),
        *("fp8-e4m3-b128", "int8+outliers,columns=2", "int4-g32,column-scales", "f16"),
    ],
)
def test_floats_fill_a_host_s_stack_as_they_do_a_file(library, storage):
    stack = np.concatenate([WEIGHTS, with_outliers()])
    packer = Packer(library, offering(SHAPE, storage))
    for index, weights in enumerate(np.split(stack, 2)):
        packer.floats(weights, name=f"w{index}", max_error=1)
    saved = packer.save()
    for view, threads in ((stack, 1), (np.asfortranarray(stack), 2)):
        matrix = HostMatrix(built_library(threads), storage, SHAPE, count=2)
        matrix.from_floats(view)
        np.testing.assert_array_equal(matrix.bytes, np.concatenate(packed_records(saved)))
    expected = np.concatenate([decode("--name", name, bundle=saved) for name in ("w0", "w1")])
    np.testing.assert_array_equal(matrix.rows(), expected)
    some = [139, 0, 70, 70, 69, 17]
    np.testing.assert_array_equal(matrix.rows(some), expected[some])


@pytest.mark.parametrize("storage", QUANTIZED)
def test_codes_fill_a_host_s_matrix_or_stack(library, storage):
    arrays, weights = QUANTIZED[storage]
    packer = Packer(library, offering(SHAPE, storage))
    packer.codes(SHAPE, arrays, format=storage.split(",")[0])
    for count in (2, 1):
        matrix = HostMatrix(built_library(), storage, (ROWS // count, COLS), count)
        matrix.from_codes(arrays)
        np.testing.assert_array_equal(matrix.rows(), weights)
    np.testing.assert_array_equal(matrix.bytes, *packed_records(packer.save()))


def test_a_host_s_mistakes_are_explained():
    host, invalid = built_library(), WEIGHTS.copy()
    invalid[40, 4] = np.inf
    matrix = HostMatrix(host, "int4-g32", (ROWS // 2, COLS), count=2)
    gathered = HostMatrix(host, "int8,gathered", SHAPE)
    two_level = HostMatrix(host, "int4-g32z,scales=two-level,offsets=float", SHAPE)

    def rows_of(**fields):
        described = Matrix(**{"rows": 1, "cols": 1, "storage": b"f16", **fields})
        host.call("matrix_rows", c.byref(described), None, WORD(0), None)

    mistakes = {
        "1: `matrix` is a null": lambda: host.call("packed_size", None, c.byref(WORD())),
        "1: `size` is a null": lambda: host.call("packed_size", c.byref(matrix.fields), None),
        "1: set opscope_matrix.size": lambda: host.call("packed_size", bytes(64), c.byref(WORD())),
        "1: a matrix needs `rows`": lambda: rows_of(rows=0),
        "1: .* and a `storage`": lambda: rows_of(storage=None),
        "1: the stored format 'q4' is unknown": lambda: rows_of(storage=b"q4"),
        "1: .* past the limit of 67108864 a side": lambda: rows_of(cols=1 << 40),
        "1: .* rows in a stack": lambda: rows_of(count=1 << 62),
        "1: .* needs more than 1 col": lambda: rows_of(storage=b"int8+outliers,columns=2"),
        "1: a matrix needs `weights`": rows_of,
        "1: .* a multiple of 64": lambda: rows_of(weights=matrix.fields.weights + 32),
        "4: only opscope-gen .* low rank": lambda: HostMatrix(host, "lowrank-8", SHAPE).rows(),
        "1: `floats` is a null": lambda: matrix.call("from_floats", None, None),
        "1: `codes` is a null": lambda: matrix.call("from_codes", None, None),
        "1: `values` is a null": lambda: matrix.call("rows", None, WORD(1), None),
        "1: row 40, column 4 is infinite": lambda: matrix.from_floats(invalid),
        "4: weights of this magnitude need f32": lambda: matrix.from_floats(WEIGHTS * 1e9),
        "4: two-level offsets come only": lambda: two_level.from_floats(WEIGHTS),
        "4: scales.* not exactly f16": lambda: matrix.from_codes(
            QUANTIZED["int4-g32,scales=f32"][0]
        ),
        r"1: rows\[1\] is 70, but there are only 70": lambda: matrix.rows([69, 70]),
        "1: 71 rows were asked for, of 70": lambda: matrix.rows(count=71),
        "1: .* name a column that does not exist": gathered.rows,
    }
    for message, mistake in mistakes.items():
        with pytest.raises(RefusedError, match=message):
            mistake()


def run_on_built_in_kernels(source, *arguments, status=0):
    """Compiles an example once, and gives it weights with outliers."""
    folder = BUILD / "builtin-kernels"
    libraries = ("-lopscope-builtin", "-lopscope-pack", "-lopscope", f"-Wl,-rpath,{folder}/lib")
    places = ("-I.", f"-I{folder}/include", f"-L{folder}/lib")
    if not Path("a.out").exists():
        run("cc", "-Wall", "-Wextra", "-Werror", "-pthread", source, *places, *libraries)
    with_outliers().tofile("w.f32")
    with Path("w.f32").open("rb") as values:
        return run("./a.out", *arguments, *SHAPE, stdin=values, status=status)


def error_of_row_sums(done):
    return error(np.array(done.stdout.split(), float), with_outliers().sum(1, np.float64))


def test_the_host_example_runs_the_built_in_kernels_on_its_own_memory_and_threads():
    source = SOURCE / "examples" / "host.c"
    for storage, limit in (("int8-g32", 0.02), ("int8+outliers,columns=2", 0.002), ("f32", 1e-5)):
        assert error_of_row_sums(run_on_built_in_kernels(source, storage)) < limit
    assert "no cpu plan for 'int7'" in run_on_built_in_kernels(source, "int7", status=1).stderr


def test_a_packer_chooses_among_the_built_in_storages():
    Path("opscope-model.h").write_text(
        "#include <opscope-builtin.h>\n#define model_kernels builtin_kernels\n"
    )
    done = run_on_built_in_kernels(EXAMPLE)
    assert done.stderr.startswith("int8+outliers,columns=2, with an error of 0.00")
    assert error_of_row_sums(done) < 0.002
