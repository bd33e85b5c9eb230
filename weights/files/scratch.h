/* Room for tensors that cannot be used where they lie in their file, because they are compressed,
 * strided or coded. It is made of nameless files: the first in memory if it is small, and the
 * others in TMPDIR or /var/tmp. */
#ifndef WEIGHTS_FILES_SCRATCH_H
#define WEIGHTS_FILES_SCRATCH_H

#include "weights/files/tensor_file.h"

/* Sets `size` bytes aside until the file is closed. scratch_write() must fill them, in order,
 * before they are read and before more are reserved. */
status_t scratch_reserve(tensor_file_t *file, size_t size, const uint8_t **bytes);
status_t scratch_write(tensor_file_t *file, const void *bytes, size_t size);

#endif
