/* An adapter's update: the product of two stored factors, times settings.factor. */
#ifndef WEIGHTS_IMPORT_LORA_DELTA_H
#define WEIGHTS_IMPORT_LORA_DELTA_H

#include "weights/import/layer.h"

/* The layer's pieces. */
enum { FACTOR_A, FACTOR_B };

/* Its settings.variant. An embedding's update is transposed, as its table is: peft's is the
 * transpose of B A, and llama.cpp's is A times the transpose of B. */
enum { B_TIMES_A, TURNED_A_TIMES_TURNED_B, A_TIMES_TURNED_B };

/* Given those, and `slices` if they are stacks, checks the factors and describes the rest of the
 * layer, but for its scale. */
status_t describe_update(layer_t *out);

size_t update_rank(const layer_t *update);

/* Fails, asking the user for the alpha of a described update. */
status_t missing_alpha(const layer_t *update);

#endif
