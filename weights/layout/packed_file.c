/* Writes the packed-weights file's sections and directory, and unpacks its records. */
#include "weights/layout/packed_file.h"

#include <string.h>

/* Where the next section goes. Nothing is written to the gap before it, which reads as zeros. */
static size_t next_offset(const weights_writer_t *writer) {
    return round_up(max_size(writer->size, sizeof(weights_header_t)), WEIGHTS_ALIGNMENT);
}

static status_t add_section(weights_writer_t *writer, const void *bytes, size_t size) {
    TRY(writer->write_at(writer, next_offset(writer), bytes, size));
    writer->size = next_offset(writer) + size;
    return OK;
}

status_t weights_writer_add(weights_writer_t *writer, const packed_tensor_t *tensor,
                            const void *bytes, size_t size) {
    TRY(GROW(writer->written, writer->count));
    writer->written[writer->count] =
        (written_tensor_t){*tensor, next_offset(writer), size, opscope_checksum(bytes, size)};
    TRY(add_section(writer, bytes, size));
    writer->count++;
    return OK;
}

static int compare_order(const void *a, const void *b) {
    const packed_tensor_t *left = a, *right = b;
    if (left->order != right->order)
        return left->order < right->order ? -1 : 1;
    return (int)left->packer->target - (int)right->packer->target;
}

static uint64_t add_string(buffer_t *directory, const char *text) {
    const size_t offset = directory->size;
    buffer_append(directory, text, strlen(text) + 1);
    return offset;
}

/* Appends the record's strings. */
static weights_record_t make_record(const written_tensor_t *written, buffer_t *directory) {
    const packed_tensor_t *tensor = &written->tensor;
    weights_record_t record = {.target = tensor->packer->target,
                               .rows = tensor->n,
                               .cols = tensor->k,
                               .data_offset = written->offset,
                               .data_size = written->size,
                               .data_checksum = written->checksum};
    const short_name_t signature = weights_signature(tensor->packer, &tensor->format, tensor->n,
                                                     tensor->k, &tensor->activations);
    record.name = add_string(directory, tensor->name);
    record.format = add_string(directory, format_name(&tensor->format).text);
    record.storage = add_string(directory, format_storage_name(&tensor->format).text);
    record.activations = add_string(directory, activations_name(&tensor->activations).text);
    record.layout = add_string(directory, tensor->packer->layout);
    record.signature = add_string(directory, signature.text);
    return record;
}

static status_t make_directory(weights_writer_t *writer, buffer_t *out) {
    qsort(writer->written, writer->count, sizeof *writer->written, compare_order);
    buffer_extend(out, writer->count * sizeof(weights_record_t));
    for (size_t i = 0; i < writer->count; i++) {
        const weights_record_t record = make_record(&writer->written[i], out);
        TRY(buffer_status(out));
        memcpy(out->data + i * sizeof record, &record, sizeof record);
    }
    return OK;
}

status_t weights_writer_add_directory(weights_writer_t *writer) {
    SCOPED(buffer_free) buffer_t directory = {0};
    TRY(make_directory(writer, &directory));
    weights_header_t header = {.version = WEIGHTS_VERSION,
                               .record_size = sizeof(weights_record_t),
                               .record_count = writer->count,
                               .directory_offset = next_offset(writer),
                               .directory_size = directory.size,
                               .directory_checksum =
                                   opscope_checksum(directory.data, directory.size)};
    memcpy(header.magic, WEIGHTS_MAGIC, sizeof header.magic);
    TRY(add_section(writer, directory.data, directory.size));
    return writer->write_at(writer, 0, &header, sizeof header);
}

status_t packer_of_record(const weights_file_t *file, const weights_record_t *record,
                          const packer_t **packer) {
    return packer_find(weights_string(file, record->layout), packer);
}

status_t format_of_record(const weights_file_t *file, const weights_record_t *record,
                          format_t *stored) {
    const packer_t *packer;
    TRY(packer_of_record(file, record, &packer));
    TRY(format_parse_storage(weights_string(file, record->storage), stored));
    if (!record->rows || !record->cols || record->rows > MAX_DIMENSION ||
        record->cols > MAX_DIMENSION || stored->inner_dim > MAX_DIMENSION ||
        packed_size(packer, stored, record->rows, record->cols) != record->data_size)
        return FAIL(BAD_INPUT, "the packed weights do not have the size of their shape");
    return OK;
}

status_t weights_unpack(const weights_file_t *file, const weights_record_t *record,
                        encoded_t *out) {
    const packer_t *packer;
    format_t stored;
    TRY(packer_of_record(file, record, &packer));
    TRY(format_of_record(file, record, &stored));
    TRY(encoded_create(&stored, record->rows, record->cols, out));
    return unpack_tensor(packer, file->bytes + record->data_offset, out);
}
