/* What torch.save has written since PyTorch 1.6: a zip archive of NAME/data.pkl, a pickle in which
 * each tensor is a view of a storage, and of NAME/data/KEY, those storages. */
#ifndef WEIGHTS_FILES_TORCH_H
#define WEIGHTS_FILES_TORCH_H

#include "weights/files/zip_archive.h"

bool torch_matches(const zip_archive_t *archive);

/* A tensor is named by the keys and indices that lead to it, with dots between them, or by
 * `lone_name` if it is all that was saved. An optimizer's tensors are left out. */
status_t torch_read(zip_archive_t *archive, const char *lone_name, tensor_file_t *file);

#endif
