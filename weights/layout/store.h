/* Writes the packed-weights file that runtime/weights_file.h describes, and reads tensors back. */
#ifndef WEIGHTS_LAYOUT_STORE_H
#define WEIGHTS_LAYOUT_STORE_H

#include "base/files.h"
#include "runtime/weights_file.h"
#include "weights/layout/packer.h"

/* What a tensor's record says. */
typedef struct {
    size_t place;     /* records are listed by this, and then by target */
    const char *name; /* must outlive the writer */
    const packer *how;
    format format;
    size_t rows, cols;
    activations activations;
} packed_tensor;

typedef struct {
    packed_tensor tensor;
    uint64_t offset, size, checksum;
} written_tensor;

/* Tensors are passed on as they are added, so that only one need be held. A writer starts as zeros
 * with its `put`. */
typedef struct weights_writer weights_writer;
struct weights_writer {
    status (*put)(weights_writer *writer, size_t offset, const void *bytes, size_t size);
    size_t size;
    size_t count;
    written_tensor *written;

    /* Of one that writes a file. */
    path name;
    int descriptor;
    bool is_open;
};

/* A failure adds nothing. */
status weights_writer_add(weights_writer *writer, const packed_tensor *tensor, const void *bytes,
                          size_t size);
/* Adds the directory and the header. */
status weights_writer_seal(weights_writer *writer);

/* A writer to a file. Finishing seals it and closes the file. */
status weights_writer_open(const char *name, weights_writer *out);
status weights_writer_finish(weights_writer *writer);
void weights_writer_free(weights_writer *writer);

status packer_of_record(const weights_file *file, const weights_record *record, const packer **how);
/* Requires that the record has the size of its format and shape. */
status format_of_record(const weights_file *file, const weights_record *record, format *stored);
status weights_unpack(const weights_file *file, const weights_record *record, encoded *out);

#endif
