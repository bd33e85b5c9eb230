/* The two ways from a caller's arrays to a quantized tensor in one of the kernel library's
 * storages. BAD_INPUT is the caller's fault, and UNAVAILABLE says that no available storage will
 * do. */
#ifndef LIBPACK_SOURCES_H
#define LIBPACK_SOURCES_H

#include "libpack/opscope_pack.h"
#include "weights/quantize/available_formats.h"

status_t quantize_floats(const opscope_pack_tensor *tensor, const opscope_floats *floats,
                         const available_format_list_t *available, encoded_t *out, double *error);

status_t import_codes(const opscope_pack_tensor *tensor, const opscope_codes *codes,
                      const available_format_list_t *available, encoded_t *out);

#endif
