"""The built-in library, and the program that makes it."""

import json
import platform
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.calls import BUILTIN, Operation, load_table, runs_here
from support.helpers import (
    SOURCE,
    decode,
    error,
    gaussian,
    multiply,
    needs_avx2,
    product,
    snapshot,
    tool,
)
from support.packing import HostMatrix, built_library

ARCHITECTURES = {
    "x86_64": ["avx512-bf16", "avx512", "avx-vnni", "avx2", "portable"],
    "aarch64": ["neon-i8mm", "neon", "portable"],
}[platform.machine()]
NAMED = ("int8", "int4-g32", "int4-g128z", "lut4-g32", "f16", "bf16", "int8+outliers")
ONLY_TUNED = ("NVFP4", "F8_E4M3", "Q1_0", "Q2_0")
SIGNATURE = "panels2 int4-g32 *x* int8"


def test_every_common_ggml_type_has_plans_for_every_instruction_set():
    library, found = built_library(), {}
    table = load_table(library).contents
    for plan in (table.plans[i].contents for i in range(table.count)):
        found.setdefault(plan.signature.split()[1], {})[plan.arch.decode()] = True
    storage_of = library.library.opscope_ggml_storage
    names = {kind.name for kind in gguf.GGMLQuantizationType} - set(ONLY_TUNED)
    storages = {storage_of(name.encode()) for name in names} - {None}
    assert len(storages) == 17
    assert storages <= set(found)
    assert all(list(archs) == ARCHITECTURES for archs in found.values())


@pytest.mark.parametrize("name", NAMED)
def test_weights_that_opscope_gen_packs_run_on_it(name):
    np.save("w.npy", gaussian(77, 333))
    tool("gen", "w.npy", "--format", name, "--max-error", "1", "--weights-only")
    x = gaussian(9, 333, seed=1)
    assert error(multiply(x, "--kernels", BUILTIN), product(x, decode())) < 0.01


def test_opscope_run_verifies_its_plans_on_a_users_weights():
    np.save("w.npy", gaussian(77, 333))
    tool("gen", "w.npy", "--format", "int8+outliers", "--weights-only")
    matrix = HostMatrix(built_library(), "int8", (4, 4))
    count = 4 * sum(runs_here(matrix, arch) for arch in ARCHITECTURES[:-1]) + 1
    assert f": {count} plan" in tool("run", "w.opscope", "--kernels", BUILTIN, "--verify").stdout


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("storage", ["int4-g128z", "f16", "int8+outliers,columns=3"])
def test_any_shape_and_batch_gives_the_product(storage, arch):
    library, random = built_library(), np.random.default_rng(0)
    if not runs_here(HostMatrix(library, storage, (4, 4)), arch):
        pytest.skip(f"absent hardware: a CPU with {arch}")
    for m in (1, 2, 6, 7, 24, 25, 300):
        shape = tuple(random.integers(4, 700, 2))
        matrix, x = HostMatrix(library, storage, shape), gaussian(m, shape[1], seed=m)
        matrix.from_floats(gaussian(*shape))
        y = Operation(matrix, arch=arch).multiply(x)
        assert error(y, product(x, matrix.rows())) < (1e-5 if storage == "f16" else 0.01)


def build(*arguments, tiles=None, status=0):
    Path("tiles.json").write_text(json.dumps(tiles or {SIGNATURE: {}}))
    return tool("builtin", "--arch", "avx2", *arguments, "tiles.json", status=status)


@needs_avx2
@pytest.mark.full
def test_the_table_names_the_kernels_and_a_second_build_changes_nothing():
    tiles = {SIGNATURE: {"avx2": {"1": "1x32-m16"}}}
    build("-o", "library", tiles=tiles)
    matrix = HostMatrix(built_library(), "int4-g32", (5, 5))
    assert Operation(matrix, ["library"]).describe(1).kernel == b"1x32-m16"
    before, inode = snapshot("library"), Path("library").stat().st_ino
    build("-o", "library", tiles=tiles)
    assert (snapshot("library"), Path("library").stat().st_ino) == (before, inode)
    build("-o", "library", tiles={SIGNATURE: {"avx2": {"1": "1x16-m16"}}})
    assert snapshot("library") != before


@needs_avx2
@pytest.mark.parametrize(
    ("tiles", "complaint"),
    [
        ({SIGNATURE: {"avx2": {"4": "9x9"}}}, "avx2 has no kernel 9x9 for M = 4"),
        ({"panels2 int4-g32 8x8 int8": {}}, "not the signature of an open"),
        ({"panels2 int* *x* int8": {}}, "int"),
    ],
)
def test_a_bad_table_is_refused(tiles, complaint):
    assert complaint in build("-o", "library", tiles=tiles, status=2).stderr


@needs_avx2
@pytest.mark.full
@pytest.mark.parametrize(
    ("condition", "shape"),
    [
        ("n < 16", "1 x 1"),
        ("n > 100 && n % 16", "115 x 2347"),
        ("n > 4096", "4099 x 4352"),
        ("SHAPE(w)->k > 65535", "40 x 70001"),
    ],
)
def test_a_fault_at_any_kind_of_shape_fails_the_build(condition, shape):
    text, store = (SOURCE / "templates/c/epilogue.h").read_text(), "store_partial(OUTPUT_TYPE, y"
    assert store in text, "the template has changed; plant the fault again"
    Path("templates/c").mkdir(parents=True)
    faulty = f"if (!({condition}) || w.panel || w.channel) {store}"
    Path("templates/c/epilogue.h").write_text(text.replace(store, faulty))
    assert shape in build("-o", "library", "--template-dir", "templates", status=1).stderr
    assert not Path("library").exists()


@needs_avx2
@pytest.mark.full
def test_tuning_fills_in_the_table_and_replaces_a_slow_tile():
    other = "panels2 f16 *x* float"
    slow = "1x32-m32-paced8k"
    tiles = {SIGNATURE: {"avx2": {"512": slow}}, other: {}}
    log = build("--tune", "--effort", "quick", "--only", "*int4*", tiles=tiles).stderr
    tuned = json.loads(Path("tiles.json").read_text())
    assert set(tuned[SIGNATURE]["avx2"]) == {"1", "4", "16", "512"}
    assert f"as fast as {slow}" in log
    assert tuned[SIGNATURE]["avx2"]["512"] != slow
    assert tuned[other] == {}
    build("-o", "library", tiles={SIGNATURE: tuned[SIGNATURE]})
