/* What verification needs from the Vulkan generator: its self-tests and its numerics. */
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

/* Vulkan leaves the precision of f16 cooperative matrices to the device. A bundle does not record a
 * step's operands, but only the first part quantizes X, so at most one step has int8 matrices. */
bool vulkan_has_inexact_sums(const opscope_step *const *steps, size_t count, uint64_t features) {
    const size_t int8_steps = features & OPSCOPE_VULKAN_INT8_MATRICES ? 1 : 0;
    size_t coopmat_steps = 0;
    for (size_t i = 0; i < count; i++)
        coopmat_steps += (steps[i]->flags & OPSCOPE_STEP_COUNTS_SUBGROUPS) != 0;
    return coopmat_steps > int8_steps;
}
