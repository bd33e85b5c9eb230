/* Packs a model's tensors into a few blocks of device memory, because Vulkan promises only 4,096
 * allocations and the caller needs some. They are placed once all are known, so that no block is
 * larger than what it holds. */
#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

enum { BLOCK_BYTES = 256 << 20 };

opscope_status opscope_vulkan_add_weights(const opscope_session *session, const void *bytes,
                                          size_t size, const void **copy) {
    vulkan_session_t *self = session->state;
    vulkan_upload_t *added = malloc(sizeof *added);
    if (!added)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    *added = (vulkan_upload_t){.bytes = bytes, .size = size};
    *(self->weights ? &self->last_weights->next : &self->weights) = added;
    self->last_weights = added;
    *copy = &added->to;
    return OPSCOPE_OK;
}

/* Gives a block to `*next` and to as many after it as fit, and moves `*next` past them. */
static opscope_status fill_block(const vulkan_session_t *self, vulkan_upload_t **next) {
    const size_t limit = self->properties.max_allocation_bytes < BLOCK_BYTES
                             ? self->properties.max_allocation_bytes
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
    OPSCOPE_TRY(opscope_vulkan_allocate(self, last->to.offset + last->size, &first->to));
    for (vulkan_upload_t *each = first; each != last; each = each->next)
        each->next->to.buffer = first->to.buffer;
    return OPSCOPE_OK;
}

opscope_status opscope_vulkan_place_weights(const opscope_session *session) {
    const vulkan_session_t *self = session->state;
    for (vulkan_upload_t *next = self->weights; next;)
        OPSCOPE_TRY(fill_block(self, &next));
    return opscope_vulkan_write(self, self->weights);
}

/* A block belongs to the tensor at its start. */
void opscope_vulkan_free_weights(vulkan_session_t *self) {
    while (self->weights) {
        vulkan_upload_t *gone = self->weights;
        self->weights = gone->next;
        if (!gone->to.offset)
            opscope_vulkan_free(self, &gone->to);
        free(gone);
    }
}
