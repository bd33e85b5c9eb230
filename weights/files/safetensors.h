/* Safetensors: the length of a JSON header as a u64, that header, then the tensors' bytes. */
#ifndef WEIGHTS_FILES_SAFETENSORS_H
#define WEIGHTS_FILES_SAFETENSORS_H

#include "weights/files/tensor_file.h"

bool safetensors_matches(const mapped_file_t *map);
/* Whether it would match, but for the length that it gives its header. */
bool safetensors_header_too_long(const mapped_file_t *map);
status_t safetensors_read(const mapped_file_t *map, tensor_file_t *file);

#endif
