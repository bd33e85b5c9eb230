/* Writes the C source of the kernel table, and of embedded GPU modules. */
#include "gen/table.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/open_plans.h"
#include "weights/layout/packer.h"

#define HIDDEN "__attribute__((visibility(\"hidden\")))"
#define INCLUDE_HEADER "#ifndef OPSCOPE_TABLE_H\n#include \"opscope_table.h\"\n#endif\n"

void library_plan_free(library_plan_t *plan) {
    generated_plan_free(&plan->generated);
    for (size_t i = 0; i < MAX_UNITS; i++)
        buffer_free(&plan->objects[i]);
}

void kernel_library_free(kernel_library_t *library) {
    for (size_t i = 0; i < library->count; i++)
        library_plan_free(&library->plans[i]);
    free(library->plans);
    *library = (kernel_library_t){0};
}

static void write_slice(const char *field, opscope_slice slice, buffer_t *out) {
    static const char *const buffers[] = {[OPSCOPE_X] = "OPSCOPE_X",
                                          [OPSCOPE_Y] = "OPSCOPE_Y",
                                          [OPSCOPE_WORKSPACE] = "OPSCOPE_WORKSPACE"};
    if (slice.buffer != OPSCOPE_NO_BUFFER)
        buffer_printf(out, "    .%s = {%s, %" PRIu64 ", %" PRIu64 "},\n", field,
                      buffers[slice.buffer], slice.offset_per_row, slice.stride);
}

static void write_number(const char *field, uint64_t value, buffer_t *out) {
    if (value == UINT64_MAX)
        buffer_printf(out, "    .%s = UINT64_MAX,\n", field);
    else
        buffer_printf(out, "    .%s = %" PRIu64 ",\n", field, value);
}

static void write_text(const char *field, const char *text, buffer_t *out) {
    buffer_printf(out, "    .%s = ", field);
    buffer_c_string(out, text);
    buffer_printf(out, ",\n");
}

static short_name_t module_symbol(const library_plan_t *plan, size_t unit) {
    short_name_t symbol = {0};
    name_append(&symbol, "opscope_%s_%.24s", plan->arch->name,
                plan->generated.source_digests[unit].hex);
    return symbol;
}

static void write_numbers(const uint64_t *values, size_t count, buffer_t *out) {
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%" PRIu64 "u", i ? ", " : "{", values[i]);
    buffer_printf(out, "},\n");
}

static void write_cuda_fields(const opscope_step *step, buffer_t *out) {
    const opscope_stream_k *stream_k = &step->stream_k;
    if (step->flags & OPSCOPE_STEP_PERSISTENT) {
        buffer_printf(out, "    .stream_k = ");
        write_numbers((uint64_t[]){stream_k->k_tiles, stream_k->max_splits,
                                   stream_k->blocks_per_multiprocessor, stream_k->bytes_per_block},
                      4, out);
    }
    if (!(step->flags & OPSCOPE_STEP_MAPS_INPUT))
        return;
    for (size_t i = 0; i < OPSCOPE_BOX_COUNT; i++) {
        const opscope_box *box = &step->boxes[i];
        buffer_printf(out, "    .boxes[%zu] = ", i);
        write_numbers((uint64_t[]){box->first_byte, box->matrix_bytes, box->box_bytes}, 3, out);
    }
    write_number("input_element_bytes", step->input_element_bytes, out);
}

static void write_gpu_fields(const opscope_step *step, const char *entry, buffer_t *out) {
    write_text("entry", entry, out);
    write_number("block_threads", step->block_threads, out);
    write_number("shared_bytes", step->shared_bytes, out);
    write_number("tile_columns", step->tile_columns, out);
    write_number("tile_splits", step->tile_splits, out);
    buffer_printf(out, "    .constants = ");
    write_numbers(step->constants, OPSCOPE_CONSTANT_COUNT, out);
    write_cuda_fields(step, out);
}

static void write_step(const library_plan_t *plan, size_t plan_index, size_t index, buffer_t *out) {
    const plan_descriptor_t *descriptor = &plan->generated.descriptor;
    const opscope_step step = descriptor->steps[index];
    const bool is_module = plan->arch->gpu;
    const short_name_t module = module_symbol(plan, descriptor->units[index]);
    const char *code = is_module ? module.text : descriptor->symbols[index];
    buffer_printf(out, "\n" HIDDEN " %s %s;\nstatic const opscope_step step_%zu_%zu = {\n",
                  is_module ? "extern const opscope_module" : "opscope_cpu_kernel", code,
                  plan_index, index);
    buffer_printf(out, is_module ? "    .module = &%s,\n" : "    .cpu_kernel = %s,\n", code);
    if (is_module)
        write_gpu_fields(&step, descriptor->symbols[index], out);
    write_number("flags", step.flags, out);
    write_number("weights_offset", step.weights_offset, out);
    write_slice("input", step.input, out);
    write_slice("output", step.output, out);
    write_slice("addend", step.addend, out);
    write_number("rows_per_task", step.rows_per_task, out);
    write_number("column_tasks", step.column_tasks, out);
    write_number("work_per_row", step.work_per_row, out);
    buffer_printf(out, "};\n");
}

static void write_steps(const library_plan_t *plan, size_t plan_index, buffer_t *out) {
    const plan_descriptor_t *descriptor = &plan->generated.descriptor;
    for (size_t i = 0; i < descriptor->step_count; i++)
        write_step(plan, plan_index, i, out);
    buffer_printf(out, "\nstatic const opscope_step *const steps_%zu[] = {", plan_index);
    for (size_t i = 0; i < descriptor->step_count; i++)
        buffer_printf(out, "%s&step_%zu_%zu", i ? ", " : "", plan_index, i);
    buffer_printf(out, "};\n");
}

static void write_parts(const plan_descriptor_t *descriptor, size_t plan_index, buffer_t *out) {
    buffer_printf(out, "static const opscope_part parts_%zu[] = {{\n", plan_index);
    for (size_t i = 0; i < descriptor->step_count / OPSCOPE_PART_STEPS; i++) {
        const opscope_part *part = &descriptor->parts[i];
        uint64_t words[sizeof part->format / sizeof(uint64_t)];
        memcpy(words, &part->format, sizeof words);
        buffer_printf(out, "%s    .format = {", i ? "}, {\n" : "");
        for (size_t word = 0; word < COUNT_OF(words); word++)
            buffer_printf(out, "%s%" PRIu64, word ? ", " : "", words[word]);
        buffer_printf(out, "},\n");
        write_number("n", part->n, out);
        write_number("k", part->k, out);
        write_number("tile_n", part->tile_n, out);
        write_number("span_k", part->span_k, out);
        write_number("packed_x_bytes", part->packed_x_bytes, out);
        write_number("work_per_product", part->work_per_product, out);
    }
    buffer_printf(out, "}};\n");
}

static status_t write_plan(const library_plan_t *plan, size_t index, buffer_t *out) {
    signature_parts_t signature;
    TRY(signature_parse(plan->signature.text, &signature));
    const plan_descriptor_t *descriptor = &plan->generated.descriptor;
    const bool is_open = signature.n == 0;
    write_steps(plan, index, out);
    if (is_open)
        write_parts(descriptor, index, out);
    buffer_printf(out, "static const opscope_plan plan_%zu = {\n", index);
    write_text("signature", plan->signature.text, out);
    write_text("arch", plan->arch->name, out);
    write_text("name", plan->name, out);
    write_number("target", plan->target, out);
    write_number("io_type", descriptor->io_type, out);
    write_number("features", plan->arch->features & ~descriptor->unused_features, out);
    write_number("largest_m", plan->largest_m, out);
    write_number("row_multiple", descriptor->row_multiple, out);
    write_number("workspace_per_row", descriptor->workspace_per_row, out);
    if (is_open)
        buffer_printf(out, "    .parts = parts_%zu,\n", index);
    else
        write_number("weight_bytes",
                     packed_size(signature.packer, &signature.format, signature.n, signature.k),
                     out);
    write_number("step_count", descriptor->step_count, out);
    buffer_printf(out, "    .steps = steps_%zu,\n};\n", index);
    return OK;
}

status_t table_source(const kernel_library_t *library, const char *symbol, buffer_t *out) {
    buffer_printf(out, "/* Generated by opscope-gen; free for any use. The plans of %s. */\n",
                  symbol);
    buffer_printf(out, INCLUDE_HEADER);
    for (size_t i = 0; i < library->count; i++)
        TRY(write_plan(&library->plans[i], i, out));
    buffer_printf(out, "\nstatic const opscope_plan *const plans[] = {\n");
    for (size_t i = 0; i < library->count; i++)
        buffer_printf(out, "    &plan_%zu,\n", i);
    buffer_printf(out,
                  "};\n\n__attribute__((visibility(\"default\")))\n"
                  "const struct opscope_kernel_table %s = {%d, %zu, plans};\n",
                  symbol, OPSCOPE_TABLE_VERSION, library->count);
    return buffer_status(out);
}

/* As a string, which compilers read far faster than a list of numbers. */
static void write_bytes(const char *name, const void *content, size_t size, buffer_t *out) {
    buffer_printf(out, "_Alignas(16) static const char %s[] = \"", name);
    const uint8_t *bytes = content;
    for (size_t i = 0; i < size; i++) {
        const char escape[] = {'\\', (char)('0' + (bytes[i] >> 6)),
                               (char)('0' + (bytes[i] >> 3 & 7)), (char)('0' + (bytes[i] & 7))};
        buffer_append(out, escape, sizeof escape);
    }
    buffer_printf(out, "\";\n");
}

status_t module_source(const library_plan_t *plan, size_t unit, const opscope_module *module,
                       buffer_t *out) {
    buffer_printf(out,
                  "/* Generated by opscope-gen; free for any use. A compiled GPU kernel. */\n");
    buffer_printf(out, INCLUDE_HEADER);
    write_bytes("binary", module->binary, module->binary_size, out);
    write_bytes("text", module->text, strlen(module->text), out);
    /* Weak, as a CPU's kernels are, since two bundles' sources may both have it. */
    buffer_printf(out, "__attribute__((weak)) ");
    buffer_printf(out,
                  HIDDEN " const opscope_module %s = {binary, %" PRIu64 ", text, %" PRIu64 "};\n",
                  module_symbol(plan, unit).text, module->binary_size, module->driver_version);
    return buffer_status(out);
}
