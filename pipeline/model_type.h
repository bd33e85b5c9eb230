/* The float type that a checkpoint's model computes in, which a GPU's X and Y follow. */
#ifndef PIPELINE_MODEL_TYPE_H
#define PIPELINE_MODEL_TYPE_H

#include "runtime/opscope.h"
#include "weights/import/catalog.h"

/* It goes by the whole file, so every selection and shard of one model agrees.
 * docs/reference/cuda.md gives the rules. */
opscope_type model_type_of(const catalog_t *all);

#endif
