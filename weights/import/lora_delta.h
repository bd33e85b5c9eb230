/* An adapter's weight delta: the product of two stored factors, times params.factor. */
#ifndef WEIGHTS_IMPORT_LORA_DELTA_H
#define WEIGHTS_IMPORT_LORA_DELTA_H

#include "weights/import/layer.h"

/* The layer's tensors. */
enum { FACTOR_A, FACTOR_B };

/* Its params.variant. An embedding's delta is transposed, as its table is: peft's is the
 * transpose of B A, and llama.cpp's is A times the transpose of B. */
enum { B_TIMES_A, A_T_TIMES_B_T, A_TIMES_B_T };

/* Given those, and `slices` if they are stacks, checks the factors and describes the rest of the
 * layer, but for its scale. */
status_t describe_lora_delta(layer_t *out);

size_t lora_rank(const layer_t *delta);

/* Fails, asking the user for the alpha of a described delta. */
status_t fail_missing_alpha(const layer_t *delta);

#endif
