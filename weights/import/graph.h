/* The layers of an ONNX model, whose graph says what they are. */
#ifndef WEIGHTS_IMPORT_GRAPH_H
#define WEIGHTS_IMPORT_GRAPH_H

#include "weights/import/catalog.h"

/* Takes the place of every other importer, and of validate_layers(). A layer has its tensor's name.
 * If the graph uses one tensor in ways that differ, each is a layer called NAME@OUTPUT. */
status_t find_graph_layers(catalog_t *catalog);

/* Fails, with the reason why a tensor that no layer has claimed is skipped. */
status_t fail_unused_by_graph(const tensor_file_t *file, const stored_tensor_t *tensor);

/* Given a layer's tensors, in the order of scaled_codes.h, these check them and describe the rest.
 * The first needs the layer's shape too. */
status_t describe_onnx_codes(const weight_use_t *use, layer_t *out);
status_t describe_onnx_nbits(const weight_use_t *use, layer_t *out);

#endif
