/* The table of other tools' format names. */
#include "weights/formats/aliases.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

#define EQUIVALENT(names, format) {names, format, NULL, false}
#define IMPORTED(names, format, difference) {names, format, difference, true}
#define NOT_IMPORTED(names, format, difference) {names, format, difference, false}

#define K_QUANT "has an f16 scale for each group in place of two-level scales"
#define ZERO_POINT "has an 8-bit zero point in place of an f16 minimum"
#define FITTED_TABLE "fits its table to the weights in place of a fixed one"
#define CODEBOOK "rounds each weight alone, with no codebook of vectors"

/* The first match counts. */
static const format_alias_t aliases[] = {
    EQUIVALENT("fp32|float32", "f32"),
    EQUIVALENT("fp16|float16|half", "f16"),
    EQUIVALENT("bfloat16", "bf16"),
    EQUIVALENT("e4m3|fp8_e4m3|fp8_e4m3fn|float8_e4m3fn", "fp8-e4m3"),
    EQUIVALENT("e5m2|fp8_e5m2|float8_e5m2", "fp8-e5m2"),
    EQUIVALENT("mxfp4|mxfp4_e2m1", "mx-e2m1"),
    EQUIVALENT("mxfp6_e2m3", "mx-e2m3"),
    EQUIVALENT("mxfp6_e3m2", "mx-e3m2"),
    EQUIVALENT("mxfp8|mxfp8_e4m3", "mx-e4m3"),
    EQUIVALENT("mxfp8_e5m2", "mx-e5m2"),
    EQUIVALENT("q4_0", "int4-g32"),
    EQUIVALENT("q5_0", "int5-g32"),
    EQUIVALENT("q8_0", "int8-g32"),
    EQUIVALENT("tq2_0", "ternary-g256"),
    EQUIVALENT("q2_0", "ternary-g64"),

    IMPORTED("q4_1", "int4-g32z", ZERO_POINT),
    IMPORTED("q5_1", "int5-g32z", ZERO_POINT),
    IMPORTED("q2_k|q2_k_*", "int2-g16z", K_QUANT),
    IMPORTED("q3_k|q3_k_*", "int3-g16", K_QUANT),
    IMPORTED("q4_k|q4_k_*", "int4-g32z", K_QUANT),
    IMPORTED("q5_k|q5_k_*", "int5-g32z", K_QUANT),
    IMPORTED("q6_k|q6_k_*", "int6-g16", K_QUANT),
    IMPORTED("iq4_nl", "lut4-g32", FITTED_TABLE),
    IMPORTED("iq4_xs", "lut4-g32", FITTED_TABLE ", and " K_QUANT),
    IMPORTED("tq1_0", "ternary-g256", "takes 2 bits a weight in place of 1.6"),
    IMPORTED("q1_0", "lut1-g128", FITTED_TABLE),
    IMPORTED("nf4", "lut4-g64", FITTED_TABLE),
    IMPORTED("fp4", "mx-e2m1", "has a power-of-two scale for each 32 weights"),
    IMPORTED("nvfp4", "mx-e2m1",
             "has a power-of-two scale for each 32 weights in place of an fp8 scale for each 16"),
    IMPORTED("gptq", "int4-g128", "has GPTQ's error feedback only when given --calibration"),
    IMPORTED("awq", "int4-g128z", "scales salient channels only when given --calibration"),
    IMPORTED("w4a16", "int4-g128", "leaves activations unrounded only with --activations float"),
    IMPORTED("w4a16_asym", "int4-g128z",
             "leaves activations unrounded only with --activations float"),
    IMPORTED("w8a16", "int8", "leaves activations unrounded only with --activations float"),
    IMPORTED("w4a8", "int4-g128", "rounds activations per token only with --activations int8-row"),
    IMPORTED("w8a8", "int8", "rounds activations per token only with --activations int8-row"),
    IMPORTED("bitnet", "ternary", "has a scale for each output channel in place of one for all"),

    NOT_IMPORTED("mxfp6", "mx-e2m3", "is one of its two types; mx-e3m2 is the other"),
    NOT_IMPORTED("iq1_*", "ternary-g256", CODEBOOK),
    NOT_IMPORTED("iq2_*", "lut2-g32", CODEBOOK),
    NOT_IMPORTED("iq3_*", "lut3-g32", CODEBOOK)};

static bool matches_any(const char *globs, const char *name) {
    char copy[64], *rest = copy;
    snprintf(copy, sizeof copy, "%s", globs);
    while (rest)
        if (fnmatch(strsep(&rest, "|"), name, 0) == 0)
            return true;
    return false;
}

const format_alias_t *format_alias_find(const char *name) {
    char key[32];
    if (snprintf(key, sizeof key, "%s", name) >= (int)sizeof key)
        return NULL;
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (matches_any(aliases[i].names, key))
            return &aliases[i];
    return NULL;
}
