/* Integer or fp8 codes beside a matrix of scales: one for the tensor, for each row, for each group
 * or for each block. compressed-tensors and FP8 checkpoints share this, and differ in their codes.
 */
#ifndef WEIGHTS_IMPORT_SCALED_CODES_H
#define WEIGHTS_IMPORT_SCALED_CODES_H

#include "weights/import/bit_fields.h"
#include "weights/import/module.h"

/* The layer's tensors, of which only the first must exist. Those from SCALED_TENSOR_COUNT on are
 * free. */
enum { SCALED_CODES, SCALED_SCALES, SCALED_ZEROS, SCALED_G_IDX, SCALED_TENSOR_COUNT };

/* Takes the scales, zero points and group indices, whose endings start with `weight`. */
void take_scaling(const module_t *module, const char *weight, layer_t *out);

/* Checks them against the layer's shape and params.bits. A scale's block is then params.variant
 * rows by params.group columns, and params.factor is SCALES_DIVIDE if they do. */
#define SCALES_DIVIDE (-1.0)
status_t describe_scaling(const module_t *module, layer_t *out);

/* Packed zero points have the codes' order. */
status_t import_scaled(const layer_t *layer, const bit_fields_t *codes, bool is_sparse,
                       encoded_t *out);

#endif
