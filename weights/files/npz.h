/* NumPy's .npz: a zip archive of .npy files. */
#ifndef WEIGHTS_FILES_NPZ_H
#define WEIGHTS_FILES_NPZ_H

#include "weights/files/tensor_file.h"

bool npz_matches(const mapped_file_t *map);

/* Checks every array's CRC. Stored arrays stay where they are, and compressed ones are expanded
 * into one nameless file: in memory if they are small, else in TMPDIR or /var/tmp. */
status_t npz_read(const mapped_file_t *map, tensor_file_t *file);

#endif
