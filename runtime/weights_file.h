/* The packed-weights file, which is mapped and used in place. All numbers are little-endian.
 *
 *     header | tensor data, each at a multiple of 64 | directory: records, then their strings */
#ifndef RUNTIME_WEIGHTS_FILE_H
#define RUNTIME_WEIGHTS_FILE_H

#include <stdbool.h>

#include "runtime/checksum.h"
#include "runtime/opscope.h"

#define WEIGHTS_FILE_NAME "weights.opw"
#define WEIGHTS_MAGIC "OPSCOPEW"
enum { WEIGHTS_VERSION = 1, WEIGHTS_ALIGNMENT = 64 };

typedef struct {
    char magic[8];
    uint32_t version, record_size;
    uint64_t record_count;
    uint64_t directory_offset, directory_size, directory_checksum;
} weights_header_t;

/* One tensor in one target's layout. Strings are offsets from the start of the directory. */
typedef struct {
    uint64_t name;
    uint64_t format;      /* as users know it */
    uint64_t storage;     /* the format with every detail that decoding needs */
    uint64_t activations; /* a name */
    uint64_t layout;      /* the packer's identifier */
    uint64_t signature;   /* equal to that of the plans that serve it */
    uint64_t target, rows, cols;
    uint64_t data_offset, data_size, data_checksum;
} weights_record_t;

typedef struct {
    const uint8_t *bytes;
    size_t size;
    const weights_record_t *records;
    size_t count;
    bool is_mapped; /* or else the bytes are borrowed */
} weights_file_t;

/* On success every offset in every record is in range, and every checksum has matched. */
opscope_status opscope_weights_open(const char *path, weights_file_t *file);
opscope_status opscope_weights_borrow(const void *bytes, size_t size, weights_file_t *file);
/* Borrows too, but checks only the directory, so it takes no longer for a larger tensor. */
opscope_status opscope_weights_read_directory(const void *bytes, size_t size, weights_file_t *file);
void opscope_weights_close(weights_file_t *file);

static inline const char *weights_string(const weights_file_t *file, uint64_t offset) {
    return (const char *)file->records + offset;
}

#endif
