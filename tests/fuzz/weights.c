/* Packed weights: the file, binding it, and decoding its records with each target's packer.
 *
 * An input is a file, whose checksums are mended unless its last byte is odd. Or else it is a line
 * with a signature, and bytes that are repeated to the size that this calls for. So a format or a
 * shape can change, and the file still be well formed. */
#include <stdio.h>
#include <string.h>

#include "runtime/model.h"
#include "tests/fuzz/support.h"
#include "weights/layout/packed_file.h"

enum { LARGEST_RECORD = 1 << 16, MAX_DECODED = 1 << 16 };

typedef struct {
    weights_writer_t writer;
    buffer_t *file;
} memory_writer_t;

static status_t put_in_memory(weights_writer_t *writer, size_t offset, const void *bytes,
                              size_t size) {
    buffer_t *file = ((memory_writer_t *)writer)->file;
    append_repeated(file, (input_t){0}, offset + size - min_size(offset + size, file->size));
    memcpy(file->data + offset, bytes, size);
    return OK;
}

static void write_from_signature(input_t rest, buffer_t *file) {
    const input_t line = take_until(&rest, "\n");
    AUTO_FREE char *signature = strndup((const char *)line.bytes, line.size);
    signature_parts_t parts;
    if (!accepts(signature_parse(signature, &parts)))
        return;
    const size_t size = packed_size(parts.packer, &parts.format, parts.n, parts.k);
    if (size > LARGEST_RECORD)
        return;
    SCOPED(buffer_free) buffer_t data = {0};
    append_repeated(&data, rest, size);
    memory_writer_t out = {{.write_at = put_in_memory}, file};
    const packed_tensor_t tensor = {0,       "w",     parts.packer,     parts.format,
                                    parts.n, parts.k, parts.activations};
    PROMISE(weights_writer_add(&out.writer, &tensor, data.data, size) == OK);
    PROMISE(weights_writer_add_directory(&out.writer) == OK);
    weights_writer_free(&out.writer);
}

static bool lies_within(size_t size, uint64_t offset, uint64_t length) {
    return offset % WEIGHTS_ALIGNMENT == 0 && offset <= size && length <= size - offset;
}

static void mend_checksums(uint8_t *bytes, size_t size) {
    weights_header_t *header = (weights_header_t *)bytes;
    if (size < sizeof *header ||
        !lies_within(size, header->directory_offset, header->directory_size) ||
        header->directory_offset < sizeof *header)
        return;
    weights_record_t *records = (weights_record_t *)(bytes + header->directory_offset);
    const size_t count = min_size(header->record_count, header->directory_size / sizeof *records);
    for (weights_record_t *record = records; record < records + count; record++)
        if (lies_within(size, record->data_offset, record->data_size))
            record->data_checksum =
                opscope_checksum(bytes + record->data_offset, record->data_size);
    header->directory_checksum = opscope_checksum(records, header->directory_size);
}

static void decode(const weights_file_t *file, const weights_record_t *record) {
    SCOPED(encoded_free) encoded_t tensor = {0};
    if (!accepts(weights_unpack(file, record, &tensor)))
        return;
    format_t again;
    PROMISE(format_parse_storage(format_storage_name(&tensor.format).text, &again) == OK);
    PROMISE(same_storage(&again, &tensor.format));
    PROMISE(format_bits_per_weight(&tensor.format, tensor.rows, tensor.cols) > 0);
    SCOPED(matrix_free) matrix_t weights = {0};
    if (tensor.rows * tensor.cols <= MAX_DECODED)
        PROMISE(encoded_dequantize(&tensor, &weights) == OK);
}

/* The library has a plan for the first record, with no kernel, and nothing for the others. */
static void bind_model(opscope_model *model) {
    const char *signature = weights_string(&model->weights, model->weights.records[0].signature);
    signature_parts_t parts;
    if (!accepts(signature_parse(signature, &parts)))
        return;
    const opscope_step step = {0};
    const opscope_plan plan = {.signature = signature,
                               .weight_bytes =
                                   packed_size(parts.packer, &parts.format, parts.n, parts.k),
                               .arch = "portable",
                               .name = "untuned",
                               .largest_m = UINT64_MAX,
                               .row_multiple = 1,
                               .step_count = 1,
                               .steps = (const opscope_step *const[]){&step}};
    const opscope_kernel_table table = {OPSCOPE_TABLE_VERSION, 1,
                                        (const opscope_plan *const[]){&plan}};
    const opscope_kernel_table *empty = model->kernels;
    model->kernels = &table;
    opscope_instance *instance;
    opscope_bind(model, &(opscope_device){.size = sizeof(opscope_device), .threads = 1}, &instance);
    for (size_t i = 0; i < opscope_count(instance); i++) {
        opscope_info info = {.size = sizeof info};
        PROMISE(opscope_describe(opscope_at(instance, i), 1, &info) == OPSCOPE_OK);
        PROMISE(info.rows == parts.n && info.cols == parts.k);
        PROMISE(info.weight_bytes == plan.weight_bytes);
        PROMISE(opscope_find(instance, info.name));
    }
    opscope_unbind(instance);
    model->kernels = empty;
}

void fuzz(const uint8_t *bytes, size_t size) {
    static const opscope_kernel_table no_kernels = {.version = OPSCOPE_TABLE_VERSION};
    SCOPED(buffer_free) buffer_t file = {0};
    const bool is_file = size && bytes[0] == WEIGHTS_MAGIC[0];
    if (is_file)
        buffer_append(&file, bytes, size);
    else
        write_from_signature((input_t){bytes, size}, &file);
    AUTO_FREE void *block = NULL;
    if (!file.size || posix_memalign(&block, WEIGHTS_ALIGNMENT, file.size) != 0)
        return;
    memcpy(block, file.data, file.size);
    if (is_file && bytes[size - 1] % 2 == 0)
        mend_checksums(block, file.size);

    opscope_model *model;
    if (!accepts(status_from_runtime(opscope_open_memory(&no_kernels, block, file.size, &model)))) {
        PROMISE(is_file);
        return;
    }
    for (size_t i = 0; i < model->weights.count; i++)
        decode(&model->weights, &model->weights.records[i]);
    bind_model(model);
    opscope_close(model);
}
