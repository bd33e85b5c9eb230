/* Headerless values, and .bin: u32 rows, u32 cols, then row-major f32, all little-endian. */
#ifndef WEIGHTS_FILES_RAW_H
#define WEIGHTS_FILES_RAW_H

#include "weights/files/tensor_file.h"

/* Neither has a magic number: a file matches when its size is exactly right. */
bool raw_matches(const mapped_file_t *map, const raw_layout_t *raw);
status_t raw_read(const mapped_file_t *map, const char *name, const raw_layout_t *raw,
                  tensor_file_t *file);

bool bin_matches(const mapped_file_t *map);
status_t bin_read(const mapped_file_t *map, const char *name, tensor_file_t *file);
status_t bin_write(const char *name, const matrix_t *values);

#endif
