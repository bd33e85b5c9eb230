/* The list of families. */
#include "bench/kit/families.h"

#include <fnmatch.h>

#define F16_MMA "HMMA.16816.F32"
#define BF16_MMA "HMMA.16816.F32.BF16"
#define SPARSE_MMA "HMMA.SP.16832.F32"
#define INT8_MMA "IMMA.16832.S8.S8"

/* The best known come first, in case time runs out. */
const problem_family_t families[] = {
    {"int4-g128", "int4-g128", "float", OPSCOPE_F16, F16_MMA},
    {"sparse24-int4-g128", "sparse24-int4-g128", "float", OPSCOPE_F16, SPARSE_MMA},
    {"f16", "f16", "float", OPSCOPE_F16, F16_MMA},
    {"bf16", "bf16", "float", OPSCOPE_BF16, BF16_MMA},
    {"f32", "f32", "float", OPSCOPE_F32, BF16_MMA},
    {"int8", "int8", "float", OPSCOPE_F16, F16_MMA},
    {"int4", "int4", "float", OPSCOPE_F16, F16_MMA},
    {"int4-g128.bf16", "int4-g128", "float", OPSCOPE_BF16, BF16_MMA},
    {"int4-g32z", "int4-g32z", "float", OPSCOPE_F16, F16_MMA},
    {"q4_k", "int4-g32z,scales=two-level,offsets=float", "float", OPSCOPE_F16, F16_MMA},
    {"q6_k", "int6-g16,scales=two-level", "float", OPSCOPE_F16, F16_MMA},
    {"int4-g128z.gathered", "int4-g128z,gathered", "float", OPSCOPE_F16, F16_MMA},
    {"ternary", "ternary", "float", OPSCOPE_F16, F16_MMA},
    {"lut4", "lut4,table-bytes=1", "float", OPSCOPE_F16, F16_MMA},
    {"lut4-g64.exact", "lut4-g64,table-bytes=4", "float", OPSCOPE_F16, F16_MMA},
    {"lut4-row", "lut4-row,table-bytes=1", "float", OPSCOPE_F16, F16_MMA},
    {"mx-e2m1", "mx-e2m1", "float", OPSCOPE_F16, F16_MMA},
    {"fp8-e4m3", "fp8-e4m3", "float", OPSCOPE_F16, F16_MMA},
    {"fp8-e4m3.fp8", "fp8-e4m3", "fp8", OPSCOPE_F16, "QMMA.16832.F32.E4M3.E4M3"},
    {"int8-g32.int8", "int8-g32", "int8", OPSCOPE_F16, INT8_MMA},
    {"int4-g32.int8", "int4-g32", "int8", OPSCOPE_F16, INT8_MMA},
    {"ternary.int8", "ternary", "int8", OPSCOPE_F16, INT8_MMA},
    {"sparse24-f16", "sparse24-f16", "float", OPSCOPE_F16, SPARSE_MMA},
    {"sparse24-bf16", "sparse24-bf16", "float", OPSCOPE_BF16, SPARSE_MMA ".BF16"},
    {"sparse24-int8", "sparse24-int8", "float", OPSCOPE_F16, SPARSE_MMA},
    {"lowrank-64", "lowrank-64", "float", OPSCOPE_F16, F16_MMA},
    {"int4-g32+outliers", "int4-g32+outliers,columns=32", "float", OPSCOPE_F16, F16_MMA},
    {0}};

bool family_matches(const problem_family_t *family, const char *glob) {
    return !glob || fnmatch(glob, family->name, 0) == 0;
}

status_t require_family(const char *glob) {
    SCOPED(buffer_free) buffer_t known = {0};
    for (const problem_family_t *family = families; family->name; family++) {
        if (family_matches(family, glob))
            return OK;
        buffer_printf(&known, " %s", family->name);
    }
    return FAIL(BAD_INPUT, "no family matches '%s'; there are:%s", glob, buffer_text(&known));
}

status_t family_problem(const problem_family_t *family, const architecture_t *arch, size_t n,
                        size_t k, problem_t *out) {
    *out = (problem_t){.n = n, .k = k, .io_type = family->io_type, .arch = arch};
    TRY(format_parse_storage(family->storage, &out->format));
    return activations_parse(family->activations, &out->activations);
}
