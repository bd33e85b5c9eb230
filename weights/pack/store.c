/* The packed-weights file. */
#include "weights/pack/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static status write_failure(const weights_writer *writer) {
    return FAIL(SYSTEM_ERROR, "cannot write %s: %s", writer->name.text, strerror(errno));
}

/* Writes bytes and the padding that aligns whatever follows. */
static status write_section(weights_writer *writer, const void *bytes, size_t size) {
    static const char zeros[WEIGHTS_ALIGNMENT];
    const size_t padded = round_up(size, WEIGHTS_ALIGNMENT);
    if (!write_fully(writer->descriptor, bytes, size) ||
        !write_fully(writer->descriptor, zeros, padded - size))
        return write_failure(writer);
    writer->size += padded;
    return OK;
}

status weights_writer_open(const char *name, weights_writer *out) {
    *out = (weights_writer){0};
    TRY(path_printf(&out->name, "%s", name));
    out->descriptor = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    out->is_open = out->descriptor >= 0;
    if (!out->is_open)
        return write_failure(out);
    return write_section(out, &(weights_header){0}, sizeof(weights_header));
}

status weights_writer_add(weights_writer *writer, const packed_tensor *tensor, const void *bytes,
                          size_t size) {
    TRY(GROW(writer->written, writer->count));
    writer->written[writer->count++] =
        (written_tensor){*tensor, writer->size, size, opscope_checksum(bytes, size)};
    return write_section(writer, bytes, size);
}

static int compare_places(const void *a, const void *b) {
    const packed_tensor *left = a, *right = b;
    if (left->place != right->place)
        return left->place < right->place ? -1 : 1;
    return (int)left->how->target - (int)right->how->target;
}

static uint64_t add_string(buffer *directory, const char *text) {
    const size_t offset = directory->size;
    buffer_append(directory, text, strlen(text) + 1);
    return offset;
}

/* Appends the record's strings. */
static weights_record make_record(const written_tensor *written, buffer *directory) {
    const packed_tensor *tensor = &written->tensor;
    weights_record record = {.target = tensor->how->target,
                             .rows = tensor->rows,
                             .cols = tensor->cols,
                             .data_offset = written->offset,
                             .data_size = written->size,
                             .data_checksum = written->checksum};
    const short_name signature = weights_signature(tensor->how, &tensor->format, tensor->rows,
                                                   tensor->cols, &tensor->activations);
    record.name = add_string(directory, tensor->name);
    record.format = add_string(directory, format_name(&tensor->format).text);
    record.storage = add_string(directory, format_storage_name(&tensor->format).text);
    record.activations = add_string(directory, activations_name(&tensor->activations).text);
    record.layout = add_string(directory, tensor->how->layout);
    record.signature = add_string(directory, signature.text);
    return record;
}

static status make_directory(weights_writer *writer, buffer *out) {
    qsort(writer->written, writer->count, sizeof *writer->written, compare_places);
    buffer_extend(out, writer->count * sizeof(weights_record));
    for (size_t i = 0; i < writer->count; i++) {
        const weights_record record = make_record(&writer->written[i], out);
        TRY(buffer_status(out));
        memcpy(out->data + i * sizeof record, &record, sizeof record);
    }
    return OK;
}

status weights_writer_finish(weights_writer *writer) {
    SCOPED(buffer_free) buffer directory = {0};
    TRY(make_directory(writer, &directory));
    weights_header header = {.version = WEIGHTS_VERSION,
                             .record_size = sizeof(weights_record),
                             .record_count = writer->count,
                             .directory_offset = writer->size,
                             .directory_size = directory.size,
                             .directory_checksum =
                                 opscope_checksum(directory.data, directory.size)};
    memcpy(header.magic, WEIGHTS_MAGIC, sizeof header.magic);
    if (!write_fully(writer->descriptor, directory.data, directory.size) ||
        lseek(writer->descriptor, 0, SEEK_SET) != 0 ||
        !write_fully(writer->descriptor, &header, sizeof header))
        return write_failure(writer);
    writer->is_open = false;
    return close(writer->descriptor) == 0 ? OK : write_failure(writer);
}

void weights_writer_free(weights_writer *writer) {
    if (writer->is_open)
        close(writer->descriptor);
    writer->is_open = false;
    free(writer->written);
}

status packer_of_record(const weights_file *file, const weights_record *record,
                        const packer **how) {
    return packer_find(weights_string(file, record->layout), how);
}

status weights_unpack(const weights_file *file, const weights_record *record, encoded *out) {
    const packer *how;
    format stored;
    TRY(packer_of_record(file, record, &how));
    TRY(format_parse_storage(weights_string(file, record->storage), &stored));
    if (!record->rows || !record->cols || record->rows > LARGEST_DIMENSION ||
        record->cols > LARGEST_DIMENSION || stored.inner > LARGEST_DIMENSION ||
        packed_size(how, &stored, record->rows, record->cols) != record->data_size)
        return FAIL(BAD_INPUT, "the packed weights do not have the size of their shape");
    TRY(encoded_create(&stored, record->rows, record->cols, out));
    return unpack_tensor(how, file->bytes + record->data_offset, out);
}
