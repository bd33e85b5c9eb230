/* GGUF, versions 2 and 3, in either byte order: a header, metadata, a list of tensors, and from the
 * next multiple of the alignment their bytes. */
#ifndef WEIGHTS_FILES_GGUF_H
#define WEIGHTS_FILES_GGUF_H

#include "weights/files/tensor_file.h"

bool gguf_matches(const mapped_file_t *map);

/* Given any part of a split model, this reads them all, and finds the others by the path `name`. */
status_t gguf_read(const mapped_file_t *map, const char *name, tensor_file_t *file);

#endif
