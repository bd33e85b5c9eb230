/* Headerless values, and .bin: u32 rows, u32 cols, then row-major f32, all little-endian. */
#ifndef WEIGHTS_FILES_RAW_H
#define WEIGHTS_FILES_RAW_H

#include "weights/files/tensor_file.h"

/* Neither has a magic number: a file matches when its size is exactly right. */
bool raw_matches(const mapped_file *map, const raw_layout *raw);
status raw_read(const mapped_file *map, const char *name, const raw_layout *raw, tensor_file *file);

bool bin_matches(const mapped_file *map);
status bin_read(const mapped_file *map, const char *name, tensor_file *file);
status bin_write(const char *name, const matrix *values);

#endif
