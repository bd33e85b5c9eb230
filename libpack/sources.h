/* The two ways from a caller's arrays to a quantized tensor in one of the kernel library's
 * storages. BAD_INPUT is the caller's fault, and UNAVAILABLE says that no available storage will
 * do. */
#ifndef LIBPACK_SOURCES_H
#define LIBPACK_SOURCES_H

#include "libpack/opscope_pack.h"
#include "weights/files/dtype.h"
#include "weights/quantize/available_formats.h"

typedef struct {
    const uint8_t *bytes;
    dtype_t type;
    size_t pitch; /* in bytes */
} stored_floats_t;

/* Checks that the floats are finite. The reader points to `stored`. */
status_t open_floats(size_t rows, size_t cols, const opscope_floats *floats,
                     stored_floats_t *stored, row_reader_t *out);

/* Fills in what the `available` storages leave open. */
status_t quantize_floats(const opscope_pack_tensor *tensor, const opscope_floats *floats,
                         available_format_list_t *available, encoded_t *out, double *error);

status_t import_codes(const opscope_pack_tensor *tensor, const opscope_codes *codes,
                      const available_format_list_t *available, encoded_t *out);

/* The same for one storage. */
status_t import_codes_as(const opscope_codes *codes, const format_t *storage, size_t rows,
                         size_t cols, encoded_t *out);

#endif
