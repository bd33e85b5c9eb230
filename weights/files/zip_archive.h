/* The members of a zip archive, as .npz and PyTorch's checkpoints are. */
#ifndef WEIGHTS_FILES_ZIP_ARCHIVE_H
#define WEIGHTS_FILES_ZIP_ARCHIVE_H

#include <zip.h>

#include "weights/files/tensor_file.h"

enum { ZIP_HEAD_BYTES = MAX_NPY_HEADER_BYTES };

typedef struct {
    const mapped_file_t *map;
    size_t count;    /* of members */
    size_t position; /* of libzip's next read */
    zip_error_t error;
    zip_t *zip;
    uint8_t *chunk;
} zip_archive_t;

bool zip_matches(const mapped_file_t *map);

/* Checks the limits on members, their names and their expanded size. `out` must not be moved. */
status_t zip_archive_open(const mapped_file_t *map, zip_archive_t *out);
void zip_archive_close(zip_archive_t *archive);

const char *zip_member_name(const zip_archive_t *archive, size_t index);
size_t zip_member_size(const zip_archive_t *archive, size_t index);

/* SIZE_MAX if there is none of that name. */
size_t zip_find_member(const zip_archive_t *archive, const char *name);

/* Up to ZIP_HEAD_BYTES from a member's start, which last until the archive is next read. */
status_t zip_member_head(zip_archive_t *archive, size_t index, mapped_file_t *out);

/* A whole member, with its CRC checked, which lasts until `file` is closed. A stored member stays
 * where it is, and a compressed one is expanded. */
status_t zip_member_bytes(zip_archive_t *archive, size_t index, tensor_file_t *file,
                          mapped_file_t *out);

#endif
