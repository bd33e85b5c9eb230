/* What verification asks of the Vulkan generator: its gates. */
#include "gen/vulkan/kernel.h"

/* The last stands for instructions whose lanes hold known elements, which Vulkan does not have. */
bool vulkan_selftest(const architecture_t *arch, unsigned index, selftest_t *out) {
    static const struct {
        const char *instruction, *format, *activations;
        unsigned parameters[VULKAN_PARAMETER_COUNT];
    } gates[] = {[SUBGROUP_SHUFFLE] = {"subgroup-shuffle",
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
    if (index >= COUNT_OF(gates))
        return false;
    *out = (selftest_t){.instruction = gates[index].instruction,
                        .is_applicable = index < VULKAN_INSTRUCTION_COUNT &&
                                         vulkan_has_instruction(arch, (vulkan_instruction_t)index),
                        .problem = {.n = 2 * (size_t)STRIP_N, .k = 1024, .arch = arch},
                        .candidate.name = "gate"};
    for (size_t i = 0; i < VULKAN_PARAMETER_COUNT; i++)
        out->candidate.parameters[i] = gates[index].parameters[i];
    return !out->is_applicable ||
           (format_parse(gates[index].format, &out->problem.format) == OK &&
            activations_parse(gates[index].activations, &out->problem.activations) == OK);
}
