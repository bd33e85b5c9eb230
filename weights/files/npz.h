/* NumPy's .npz: a zip archive of .npy files. */
#ifndef WEIGHTS_FILES_NPZ_H
#define WEIGHTS_FILES_NPZ_H

#include "weights/files/zip_archive.h"

status_t npz_read(zip_archive_t *archive, tensor_file_t *file);

#endif
