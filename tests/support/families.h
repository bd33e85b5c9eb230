/* Every kind of format that a user can name, at every width. */
#ifndef TESTS_SUPPORT_FAMILIES_H
#define TESTS_SUPPORT_FAMILIES_H

#include "tests/support/unit.h"

// clang-format off
static const char *const families[] = {
    "int2", "int3-g32", "int4", "int4-g32", "int4-g128z", "int5", "int6", "int7", "int8", "int8z",
    "ternary", "ternary-g256",
    "lut1", "lut2", "lut3", "lut4", "lut4-row", "lut4-g64", "lut5", "lut6", "lut7", "lut8",
    "sparse24-f16", "sparse24-int8", "sparse24-int4-g128",
    "lowrank-4", "int4-g32+outliers",
    "fp8-e4m3", "fp8-e5m2-tensor", "fp8-e4m3-b128", "fp8-e4m3-g32", "fp8-e5m2-g64",
    "mx-e4m3", "mx-e2m1", "mx-e3m0",
    "f16", "bf16", "f32"};
// clang-format on

static inline format_t family(size_t index) {
    format_t parsed;
    assert_ok(format_parse(families[index], &parsed));
    if (parsed.structure == STRUCTURE_OUTLIERS)
        parsed.inner_dim = 2;
    return parsed;
}

#endif
