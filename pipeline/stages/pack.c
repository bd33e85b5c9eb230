/* Packs a tensor, into shared memory if workers will need it. */
#include "pipeline/stages/pack.h"

#include "tuner/verify/shared_weights.h"
#include "weights/formats/huge_pages.h"

/* Shared memory takes a fault for every page. */
static status_t pack_privately(const packer_t *packer, const encoded_t *quantized,
                               packed_weights_t *out) {
    out->descriptor = -1;
    out->bytes.size = packed_size(packer, &quantized->format, quantized->rows, quantized->cols);
    TRY(ALLOCATE(out->bytes.data, out->bytes.size));
    prefer_huge_pages(out->bytes.data, out->bytes.size);
    return pack_into(packer, quantized, (uint8_t *)out->bytes.data);
}

status_t stage_pack(const tensor_request_t *request, const problem_t *problem,
                    const packer_t *packer, const encoded_t *quantized, packed_weights_t *out) {
    out->record = (packed_tensor_t){.order = request->index,
                                    .name = request->layer->name,
                                    .packer = packer,
                                    .format = problem->format,
                                    .n = problem->n,
                                    .k = problem->k,
                                    .activations = problem->activations};
    if (request->kernels.first == request->kernels.last)
        return pack_privately(packer, quantized, out);
    return shared_weights_pack(packer, quantized, &out->bytes, &out->descriptor);
}

void packed_weights_free(packed_weights_t *packed) {
    if (packed->descriptor < 0)
        free(packed->bytes.data);
    else
        shared_weights_release(&packed->bytes, packed->descriptor);
}
