/* The simulator's PTX parser and decoder. An input is a module's text. */
#include <stdlib.h>
#include <string.h>

#include "ptxsim/execute/global.h"
#include "tests/fuzz/fuzz.h"

/* The machine indexes by these without looking. */
static void check_kernel(const kernel_t *code) {
    PROMISE(code->code[code->code_count - 1].flow == FLOW_EXIT);
    for (const instruction_t *in = code->code; in < code->code + code->code_count; in++) {
        PROMISE(in->operand_count <= MAX_OPERANDS && in->output_count <= MAX_OUTPUTS);
        PROMISE(in->guard < code->reg_count && in->members < code->reg_count);
        PROMISE(in->flow != FLOW_BRANCH || in->target < code->code_count);
        PROMISE(in->run || in->flow >= FLOW_WARP_SYNC);
        for (unsigned i = 0; i < in->operand_count; i++)
            PROMISE(in->operands[i] + (in->wide_operands >> i & 1) < code->reg_count);
    }
    for (uint32_t i = 0; i < code->preset_count; i++)
        PROMISE(code->presets[i].reg < code->reg_count);
    for (uint32_t i = 0; i < code->parameter_count; i++)
        PROMISE(code->parameters[i].offset + code->parameters[i].size <= code->parameter_size);
}

void fuzz(const uint8_t *bytes, size_t size) {
    static const program_host_t host = {.newest_version = 99, .architecture = 90, .owner = &host};
    char *text = strndup((const char *)bytes, size);
    failure_t why;
    program_t *parsed = program_parse(text, &host, &why);
    free(text);
    PROMISE(parsed || strncmp(why.message, "PTX line ", strlen("PTX line ")) == 0);
    for (uint32_t i = 0; parsed && i < parsed->kernel_count; i++)
        check_kernel(&parsed->kernels[i]);
    program_free(parsed);
    PROMISE(global_bytes_in_use() == 0);
}
