/* Writes the packed-weights file that runtime/weights_file.h describes, and reads tensors back. */
#ifndef WEIGHTS_LAYOUT_PACKED_FILE_H
#define WEIGHTS_LAYOUT_PACKED_FILE_H

#include "base/files.h"
#include "runtime/weights_file.h"
#include "weights/layout/packer.h"

/* What a tensor's record says. */
typedef struct {
    size_t order;     /* records are listed by this, and then by target */
    const char *name; /* must outlive the writer */
    const packer_t *packer;
    format_t format;
    size_t n, k;
    activations_t activations;
} packed_tensor_t;

typedef struct {
    packed_tensor_t tensor;
    uint64_t offset, size, checksum;
} written_tensor_t;

/* Each tensor is written as it is added, so only one need be in memory. A writer starts as zeros
 * but for its `write_at`. */
typedef struct weights_writer weights_writer_t;
struct weights_writer {
    status_t (*write_at)(weights_writer_t *writer, size_t offset, const void *bytes, size_t size);
    size_t size;
    size_t count;
    written_tensor_t *written;

    /* Only for a writer to a file. */
    path_t name;
    int descriptor;
    bool is_open;
};

/* A failure adds nothing. */
status_t weights_writer_add(weights_writer_t *writer, const packed_tensor_t *tensor,
                            const void *bytes, size_t size);
/* Adds the directory and the header. */
status_t weights_writer_add_directory(weights_writer_t *writer);

/* A writer to a file. Finishing adds the directory and closes the file. */
status_t weights_writer_open(const char *name, weights_writer_t *out);
status_t weights_writer_finish(weights_writer_t *writer);
void weights_writer_free(weights_writer_t *writer);

status_t packer_of_record(const weights_file_t *file, const weights_record_t *record,
                          const packer_t **packer);
/* Requires that the record has the size of its format and shape. */
status_t format_of_record(const weights_file_t *file, const weights_record_t *record,
                          format_t *stored);
status_t weights_unpack(const weights_file_t *file, const weights_record_t *record, encoded_t *out);

#endif
