/* A model in shards, which are safetensors or PyTorch's checkpoints. Its index is JSON whose
 * "weight_map" gives each tensor's shard, as a path within the index's folder. */
#ifndef WEIGHTS_FILES_SHARDS_H
#define WEIGHTS_FILES_SHARDS_H

#include "weights/files/tensor_file.h"

bool shard_index_matches(const mapped_file_t *map);
status_t shards_read(const mapped_file_t *index, const char *folder, tensor_file_t *file);

#endif
