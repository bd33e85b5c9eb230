/* Tells a model's embeddings and its head from its other layers. */
#ifndef PIPELINE_EMBEDDINGS_H
#define PIPELINE_EMBEDDINGS_H

#include "probes/select/size_plan.h"
#include "weights/import/selection.h"

/* Fills one role for each selected tensor. Whoever selects only tables must mean to multiply by
 * them, so they then count as layers. */
void find_tensor_roles(const selection_t *tensors, tensor_role_t *roles);

#endif
