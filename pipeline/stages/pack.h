/* Stage 4: lays a quantized tensor out for one target's kernels. */
#ifndef PIPELINE_STAGES_PACK_H
#define PIPELINE_STAGES_PACK_H

#include "pipeline/requests.h"
#include "weights/layout/packed_file.h"

/* The bytes that ship. If the tensor has kernels they are in shared memory, so the workers verify
 * and time these very bytes. */
typedef struct {
    packed_tensor_t record; /* for the weights file */
    buffer_t bytes;         /* with the descriptor, from shared_weights_pack() */
    int descriptor;         /* or -1, if the bytes are private */
} packed_weights_t;

status_t stage_pack(const tensor_request_t *request, const problem_t *problem,
                    const packer_t *packer, const encoded_t *quantized, packed_weights_t *out);
void packed_weights_free(packed_weights_t *packed);

#endif
