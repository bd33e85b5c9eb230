/* Stage 3: gives a tensor its codes and scales in the chosen format. They suit every target. */
#ifndef PIPELINE_STAGES_QUANTIZE_H
#define PIPELINE_STAGES_QUANTIZE_H

#include "pipeline/stages/read.h"

/* `quantized` is empty, or has the codes that stage_choose() left. Only a cached choice can make
 * `is_as_chosen` false: the tensor no longer quantizes to the recorded error, and the format must
 * be chosen again. Otherwise this is the last use of the source's `quant_source`, which it frees.
 */
status_t stage_quantize(source_tensor_t *source, const format_choice_t *choice,
                        encoded_t *quantized, bool *is_as_chosen);

#endif
