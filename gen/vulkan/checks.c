/* What verification asks of the Vulkan generator: its gates. */
#include "gen/vulkan/kernel.h"

/* The last stands for instructions whose lanes hold known elements, which Vulkan does not have. */
bool vulkan_gate(const architecture_t *arch, unsigned index, gate_t *out) {
    static const struct {
        const char *instruction, *format, *activations;
        unsigned parameters[VULKAN_PARAMETERS];
    } gates[] = {
        [SHUFFLES] = {"subgroup-shuffle",
                      "int8",
                      "float",
                      {STREAM_LOOP, AS_FLOATS, 1, 1, 4, 32, 32, 1}},
        [PACKED_DOT] = {"packed-dot", "int8", "int8", {STREAM_LOOP, AS_BYTES, 1, 1, 4, 1, 32, 1}},
        [F16_MATRICES] = {"matrix.f16",
                          "int8",
                          "fp8",
                          {MATRIX_LOOP, AS_HALVES, 4, 16, 2, 1, 32, 1}},
        [INT8_MATRICES] = {"matrix.int8",
                           "int8",
                           "int8",
                           {MATRIX_LOOP, AS_BYTES, 4, 16, 2, 1, 32, 1}},
        {.instruction = "per-lane-matrix"}};
    if (index >= COUNT_OF(gates))
        return false;
    *out = (gate_t){.instruction = gates[index].instruction,
                    .is_applicable =
                        index < INSTRUCTIONS && vulkan_has(arch, (vulkan_instruction_t)index),
                    .subject = {.n = 2 * (size_t)STRIP_ROWS, .k = 1024, .arch = arch},
                    .point.name = "gate"};
    for (size_t i = 0; i < VULKAN_PARAMETERS; i++)
        out->point.parameters[i] = gates[index].parameters[i];
    return !out->is_applicable ||
           (format_parse(gates[index].format, &out->subject.format) == OK &&
            activations_parse(gates[index].activations, &out->subject.activations) == OK);
}
