/* Packs a tensor into shared memory. */
#include "pipeline/stages/pack.h"

#include "tuner/verify/shared_weights.h"

status_t stage_pack(const tensor_request_t *request, const problem_t *problem,
                    const packer_t *packer, const encoded_t *quantized, packed_weights_t *out) {
    out->record = (packed_tensor_t){.order = request->index,
                                    .name = request->layer->name,
                                    .packer = packer,
                                    .format = problem->format,
                                    .n = problem->n,
                                    .k = problem->k,
                                    .activations = problem->activations};
    return shared_weights_pack(packer, quantized, &out->bytes, &out->descriptor);
}

void packed_weights_free(packed_weights_t *packed) {
    shared_weights_release(&packed->bytes, packed->descriptor);
}
