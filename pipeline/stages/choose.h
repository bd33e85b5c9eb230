/* Stage 2: chooses a tensor's format by measured error, and caches the choice. */
#ifndef PIPELINE_STAGES_CHOOSE_H
#define PIPELINE_STAGES_CHOOSE_H

#include "pipeline/requests.h"
#include "pipeline/tensor_format.h"

/* Replaces `format`. Choosing quantizes the tensor to each candidate, so `quantized` gets the
 * winner's codes; it is left empty if the checkpoint's own are to be kept. */
status_t stage_choose(const request_list_t *requests, const tensor_request_t *request,
                      source_tensor_t *source, cache_t *cache, tensor_format_t *format,
                      encoded_t *quantized);

#endif
