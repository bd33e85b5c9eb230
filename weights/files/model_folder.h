/* Which file of a folder is its model, and which others it may refer to. Here alone, files are told
 * by their names. */
#ifndef WEIGHTS_FILES_MODEL_FOLDER_H
#define WEIGHTS_FILES_MODEL_FOLDER_H

#include "base/files.h"

/* Gives a file of tensors, an index of shards, or the first part of a split GGUF. */
status_t model_folder_find_file(const char *folder, path_t *chosen);

/* Whether a path that a model's file gives is relative, and never goes up. */
bool stays_within_folder(const char *name);

/* The real path of the file that the one at `model` calls `name`. Links may lead only within the
 * model's folder, into the folder of the file that `model` links to, or to the blobs of the Hugging
 * Face cache that it is in. So a model cannot pass a private file off as its weights. */
status_t model_folder_resolve(const char *model, const char *name, path_t *real);

#endif
