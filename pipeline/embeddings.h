/* Recognizes embedding tables that a model only looks up, and so never multiplies by. */
#ifndef PIPELINE_EMBEDDINGS_H
#define PIPELINE_EMBEDDINGS_H

#include "weights/import/selection.h"

/* Sets a flag for each selected tensor. It sets none if it would set all, since whoever selects
 * only such tables means to multiply by them. */
void find_lookup_tables(const selection_t *tensors, bool *is_only_looked_up);

#endif
