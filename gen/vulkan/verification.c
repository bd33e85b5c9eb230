/* What verification needs from the Vulkan generator: its self-tests. */
#include "gen/vulkan/kernel.h"

/* The last entry stands for matrix instructions with a known lane layout, which Vulkan lacks, so it
 * never applies. */
bool vulkan_selftest(const architecture_t *arch, unsigned index, selftest_t *out) {
    static const struct {
        const char *instruction, *format, *activations;
        unsigned parameters[VULKAN_PARAMETER_COUNT];
    } selftests[] = {[SUBGROUP_SHUFFLE] = {"subgroup-shuffle",
                                           "int8",
                                           "float",
                                           {MAINLOOP_GEMV, OPERANDS_F32, 1, 1, 4, 32, 32, 1}},
                     [PACKED_DOT] = {"packed-dot",
                                     "int8",
                                     "int8",
                                     {MAINLOOP_GEMV, OPERANDS_INT8, 1, 1, 4, 1, 32, 1}},
                     [COOPMAT_F16] = {"matrix.f16",
                                      "int8",
                                      "fp8",
                                      {MAINLOOP_COOPMAT, OPERANDS_F16, 4, 16, 2, 1, 32, 1}},
                     [COOPMAT_INT8] = {"matrix.int8",
                                       "int8",
                                       "int8",
                                       {MAINLOOP_COOPMAT, OPERANDS_INT8, 4, 16, 2, 1, 32, 1}},
                     {.instruction = "per-lane-matrix"}};
    if (index >= COUNT_OF(selftests))
        return false;
    *out = (selftest_t){.instruction = selftests[index].instruction,
                        .is_applicable = index < VULKAN_INSTRUCTION_COUNT &&
                                         vulkan_has_instruction(arch, (vulkan_instruction_t)index),
                        .problem = {.n = 2 * (size_t)STRIP_N, .k = 1024, .arch = arch},
                        .candidate.name = "gate"};
    for (size_t i = 0; i < VULKAN_PARAMETER_COUNT; i++)
        out->candidate.parameters[i] = selftests[index].parameters[i];
    return !out->is_applicable ||
           (format_parse(selftests[index].format, &out->problem.format) == OK &&
            activations_parse(selftests[index].activations, &out->problem.activations) == OK);
}
