/* Imports tensors that are stored in ggml's block types. */
#ifndef WEIGHTS_IMPORT_GGML_H
#define WEIGHTS_IMPORT_GGML_H

#include "weights/import/layer.h"

/* Fails, and says why, unless the tensor's blocks can be imported as rows of `cols` weights. */
status_t ggml_require_importable(const stored_tensor_t *tensor, size_t cols);

/* For a layer whose one tensor passed that check. */
layer_importer_t ggml_import_blocks;

#endif
