/* The two ways from a caller's arrays to an encoded tensor in one of the offered storages.
 * BAD_INPUT is the caller's fault, and UNAVAILABLE says that no offer will do. */
#ifndef LIBPACK_SOURCES_H
#define LIBPACK_SOURCES_H

#include "libpack/opscope_pack.h"
#include "weights/quantize/available_formats.h"

status_t encode_floats(const opscope_pack_tensor *tensor, const opscope_floats *floats,
                       const available_format_list_t *offered, encoded_t *out, double *error);

status_t encode_codes(const opscope_pack_tensor *tensor, const opscope_codes *codes,
                      const available_format_list_t *offered, encoded_t *out);

#endif
