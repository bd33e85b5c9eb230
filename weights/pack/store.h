/* Writes the packed-weights file that runtime/weights_file.h describes, and reads tensors back. */
#ifndef WEIGHTS_PACK_STORE_H
#define WEIGHTS_PACK_STORE_H

#include "base/files.h"
#include "runtime/weights_file.h"
#include "weights/pack/packer.h"

/* Tensors go to disk as they are added, so that only one need be in memory. */
typedef struct {
    path name;
    int descriptor;
    bool is_open;
    size_t size;
    buffer records, strings;
} weights_writer;

status weights_writer_open(const char *name, weights_writer *out);
status weights_writer_add(weights_writer *writer, const char *name, const packer *how,
                          const encoded *tensor, const activations *rounding, const buffer *packed);
status weights_writer_finish(weights_writer *writer);
void weights_writer_free(weights_writer *writer);

status packer_of_record(const weights_file *file, const weights_record *record, const packer **how);
status weights_unpack(const weights_file *file, const weights_record *record, encoded *out);

#endif
