/* Warnings about a finished run's formats and kernels. */
#ifndef PIPELINE_WARNINGS_H
#define PIPELINE_WARNINGS_H

#include "pipeline/result.h"

/* A warning that applies to many tensors is given once, for the worst, with their count. */
status_t warn_about_result(const pipeline_result_t *result);

/* Before the tuning: says so if most of a GGUF is floats that will get a format of our choice,
 * since llama.cpp would then have no use for their kernels. */
void note_quantized_gguf_floats(const request_list_t *requests);

#endif
