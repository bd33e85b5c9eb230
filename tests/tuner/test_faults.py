"""Verification rejects kernels from templates with planted faults, and the run goes on."""

import json
from pathlib import Path

import pytest
from support.helpers import (
    BRIEF,
    HAS_AVX2,
    SOURCE,
    error,
    gaussian,
    multiply,
    product,
    tool,
    write_bin,
)

GEMM = "    _Alignas(LINE_BYTES) vf32 accumulators[MC][NR_VECTORS];\n"
COLUMNS = "(int)k + i * LANES + (vi32){0, 1, 2, 3\n#if LANES > 4\n, 4, 5, 6, 7\n#endif\n}"
Y_END = "((float *)launch->output)[(launch->m - 1) * launch->output_stride + exact_shape.n]"

# Each is a template, text in it, that text with a fault under FAULTY, and the expected complaint.
FAULTS = {
    "last k dropped": (
        "pack_x/int8.h",
        "load_input(row, k, i * LANES)",
        f"(vf32)((vi32)load_input(row, k, i * LANES) & ({COLUMNS} != (FAULTY ? MAX_K - 1 : -1)))",
        "Y[",
    ),
    "a middle k dropped": (
        "pack_x/int8.h",
        "load_input(row, k, i * LANES)",
        f"(vf32)((vi32)load_input(row, k, i * LANES) & ({COLUMNS} != (FAULTY ? 2761 : -1)))",
        "Y[",
    ),
    "nibbles swapped": (
        "panels.h",
        "from = quad * width % 8;",
        "from = (quad ^ FAULTY) * width % 8;",
        "Y[",
    ),
    "last row of X skipped": (
        "epilogue.h",
        "token < first_token + tokens;",
        "token < min_i64(first_token + tokens, launch->m - (FAULTY && launch->m > 1));",
        "nan",
    ),
    "last row of W skipped": (
        "epilogue.h",
        "store_partial(OUTPUT_TYPE, y, channel, n,",
        "store_partial(OUTPUT_TYPE, y, channel, n - FAULTY,",
        "nan",
    ),
    "int16 overflow": (
        "microkernel/int8.h",
        "(I16_MAX / (2 * MAX_OPERAND * 127))",
        "((1 + FAULTY) * (I16_MAX / (2 * MAX_OPERAND * 127)))",
        "Y[",
    ),
    "a range of tasks misread": (
        "gemm.c",
        "task < last; task++",
        "task < last - (FAULTY ? first : 0); task++",
        "Y[",
    ),
    "the third task misplaced": (
        "gemm.c",
        "first_token = task / n_tiles * MC;",
        "first_token = min_i64(task / n_tiles, FAULTY ? 1 : task) * MC;",
        "Y[",
    ),
    "bias taken for accumulation": (
        "epilogue.h",
        "if (!is_plain && args.accumulate)",
        "if (FAULTY ? !!args.bias : args.accumulate)",
        "nan",
    ),
    "rows of X not indexed": (
        "pack_x/common.h",
        "row_of_token(launch->input_rows, token)",
        "row_of_token(FAULTY ? 0 : launch->input_rows, token)",
        "Y[",
    ),
    "rows of Y not indexed": (
        "epilogue.h",
        "row_of_token(args.output_rows, token)",
        "row_of_token(FAULTY ? 0 : args.output_rows, token)",
        "Y[",
    ),
    "bias ignored": ("epilogue.h", "launch->bias ?", "launch->bias && !FAULTY ?", "Y["),
    "a write past Y": ("gemm.c", GEMM, GEMM + f"if (FAULTY) {Y_END} = 0;", "crashed"),
    "a write before Y": (
        "gemm.c",
        GEMM,
        GEMM + "if (FAULTY) ((float *)launch->output)[-1] = 0;",
        "outside Y",
    ),
    "a crash": ("gemm.c", GEMM, GEMM + "if (FAULTY) __builtin_trap();", "crashed"),
    "an endless loop": (
        "gemm.c",
        GEMM,
        GEMM + 'while (FAULTY) __asm__ volatile("");',
        "did not finish",
    ),
}

BREACHES = {
    "a syntax error": ("this is not C;", "error:"),
    "an outside call": ("extern int puts(const char *); puts(0);", "puts is outside the kernel"),
    "mutable static data": ("static int calls; calls++;", "calls is mutable"),
}


def plant(template, old, new, condition):
    text = (SOURCE / "templates" / "c" / template).read_text()
    assert text.count(old) == 1, "the template has changed; plant the fault again"
    target = Path("templates/c") / template
    target.parent.mkdir(parents=True)
    target.write_text(text.replace(old, new.replace("FAULTY", f"({condition})")))
    return text[: text.index(old)].count("\n") + 1


def tune(*arguments, status, rows=48):
    write_bin("w.bin", gaussian(rows, 4096))
    options = ("--format", "int4", "--activations", "int8-row", "--template-dir", "templates")
    options += ("--arch", "avx2" if HAS_AVX2 else "portable")  # some faults need 16-bit sums
    return tool("gen", "--tensor", "w.bin", *options, "--json", *arguments, status=status)


@pytest.mark.full
@pytest.mark.parametrize(
    ("fault", "search"),
    [*((fault, "--time-limit=0") for fault in FAULTS), ("a crash", "--effort=normal")],
)
def test_faulty_candidates_are_rejected_and_others_win(fault, search):
    """The first candidate has the fault, so only one case needs a whole search."""
    template, old, new, complaint = FAULTS[fault]
    plant(template, old, new, "MR == 4 && SEGMENT_K > 32")
    done = tune("--batch", "4", search, status=0)
    (kernel,) = json.loads(done.stdout)["tensors"][0]["kernels"]
    warnings = [line for line in done.stderr.splitlines() if "rejected" in line]
    assert 0 < kernel["rejected"] == len(warnings) < kernel["tried"]
    assert all("kernel 4x" in line and complaint in line for line in warnings)
    assert not (kernel["kernel"].startswith("4x") and "-k" in kernel["kernel"])
    x = gaussian(8, 4096, seed=1)
    assert error(multiply(x), product(x, gaussian(48, 4096))) < 0.15


def test_the_search_goes_on_until_a_candidate_passes():
    plant(*FAULTS["a crash"][:3], "MR != 2")
    (kernel,) = json.loads(tune(*BRIEF, status=0).stdout)["tensors"][0]["kernels"]
    assert kernel["kernel"].startswith("2x")


def test_the_winner_of_a_large_problem_is_verified_in_full():
    """These are timed after the quick test, which has too few tokens to show the fault."""
    condition = "MR > 2 && launch->m > 2 * MC"
    plant("gemm.c", GEMM, GEMM + "if (FAULTY) return;", condition)
    (kernel,) = json.loads(tune(*BRIEF, status=0, rows=256).stdout)["tensors"][0]["kernels"]
    assert kernel["kernel"].startswith(("untuned", "1x", "2x"))


@pytest.mark.parametrize(
    ("stale", "current"),
    [("c/skeleton.c", None), ("c/loops/float.h", "c/vectors.h")],
)
def test_a_template_with_a_stale_name_is_refused(stale, current):
    Path("templates", stale).parent.mkdir(parents=True)
    Path("templates", stale).write_text("#error")
    if current:
        Path("templates", current).write_text((SOURCE / "templates/c/vectors.h").read_text())
    complaint = f"{stale} has the name of no template" if current else "no template of this version"
    assert complaint in tune(*BRIEF, status=2).stdout


def test_other_sources_beside_the_templates_are_pointed_out():
    plant(*FAULTS["a crash"][:3], "0")
    Path("templates/caller.c").write_text("#error")
    assert "caller.c has the name of no template" in tune(*BRIEF, status=0).stderr


def test_a_bundle_may_lie_in_the_template_folder():
    Path("panels.h").write_text((SOURCE / "templates/c/panels.h").read_text())
    write_bin("w.bin", gaussian(16, 64))
    for _ in range(2):
        tool("gen", "w.bin", *BRIEF, "--template-dir", ".")


def test_no_bundle_is_written_when_every_candidate_is_wrong():
    plant(*FAULTS["nibbles swapped"][:3], "1")
    done = tune("--effort", "quick", status=1)
    assert "were rejected" in json.loads(done.stdout)["error"]
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "templates", "w.bin"]


@pytest.mark.parametrize("breach", BREACHES)
def test_contract_breaches_are_named_at_their_template_line(breach):
    code, complaint = BREACHES[breach]
    line = plant("gemm.c", GEMM, code + GEMM, "1")
    message = json.loads(tune("--effort", "quick", status=1).stdout)["error"]
    assert f"c/gemm.c:{line}:" in message
    assert complaint in message


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("ENTRY void GEMM", "ENTRY int GEMM", "must have the type"),
        ("ENTRY void GEMM", "static void renamed", "do not define the entry point"),
        (
            GEMM,
            GEMM + "__builtin_memset(launch->output, 0, last);",
            "outside symbol memset",
        ),
    ],
)
def test_entry_points_and_symbols_are_checked(old, new, complaint):
    plant("gemm.c", old, new, "1")
    assert complaint in tune("--effort", "quick", status=1).stdout
