/* Safetensors: the length of a JSON header as a u64, that header, then the tensors' bytes. */
#ifndef WEIGHTS_FILES_SAFETENSORS_H
#define WEIGHTS_FILES_SAFETENSORS_H

#include "weights/files/tensor_file.h"

bool safetensors_matches(const mapped_file *map);
status safetensors_read(tensor_file *file);

#endif
