/* Packs a model's tensors into a few blocks of device memory, because Vulkan promises only 4,096
 * allocations and the caller needs some. They are placed once all are known, so that no block is
 * larger than what it holds. */
#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

enum { BLOCK_BYTES = 256 << 20 };

opscope_status opscope_vulkan_add_weights(const opscope_session *base, const void *bytes,
                                          size_t size, const void **copy) {
    vulkan_session_t *session = base->state;
    vulkan_upload_t *added = malloc(sizeof *added);
    if (!added)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    *added = (vulkan_upload_t){.bytes = bytes, .size = size};
    *(session->weights ? &session->last_weights->next : &session->weights) = added;
    session->last_weights = added;
    *copy = &added->to;
    return OPSCOPE_OK;
}

/* Gives a block to `*next` and to as many after it as fit, and moves `*next` past them. */
static opscope_status fill_block(const vulkan_session_t *session, vulkan_upload_t **next) {
    const size_t limit = session->properties.max_allocation_bytes < BLOCK_BYTES
                             ? session->properties.max_allocation_bytes
                             : BLOCK_BYTES;
    vulkan_upload_t *first = *next, *last = first;
    for (; last->next; last = last->next) {
        const size_t end = last->to.offset + last->size;
        const size_t start = end + -end % DESCRIPTOR_ALIGNMENT;
        if (start + last->next->size > limit)
            break;
        last->next->to.offset = start;
    }
    *next = last->next;
    OPSCOPE_TRY(opscope_vulkan_allocate(session, last->to.offset + last->size, &first->to));
    for (vulkan_upload_t *upload = first; upload != last; upload = upload->next)
        upload->next->to.buffer = first->to.buffer;
    return OPSCOPE_OK;
}

opscope_status opscope_vulkan_place_weights(const opscope_session *base) {
    const vulkan_session_t *session = base->state;
    for (vulkan_upload_t *next = session->weights; next;)
        OPSCOPE_TRY(fill_block(session, &next));
    return opscope_vulkan_write(session, session->weights);
}

/* A block belongs to the tensor at its start. */
void opscope_vulkan_free_weights(vulkan_session_t *session) {
    while (session->weights) {
        vulkan_upload_t *upload = session->weights;
        session->weights = upload->next;
        if (!upload->to.offset)
            opscope_vulkan_free(session, &upload->to);
        free(upload);
    }
}
