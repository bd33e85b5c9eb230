/* Which file of a folder is its model. Here alone, files are told by their names. */
#ifndef WEIGHTS_FILES_MODEL_FOLDER_H
#define WEIGHTS_FILES_MODEL_FOLDER_H

#include "base/files.h"

/* Gives a file of tensors, an index of shards, or the first part of a split GGUF. */
status_t model_folder_find_file(const char *folder, path_t *chosen);

#endif
