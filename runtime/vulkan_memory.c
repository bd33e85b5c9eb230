/* Device-local buffers, and copies to and from them. Every copy is staged: a discrete GPU needs
 * that, and on the others it costs one more pass over the weights, once. */
#include <string.h>

#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

enum { STAGING_BYTES = 16 << 20 };
enum { MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT };

/* Drivers list the types in order of preference. If none fits, this gives their count. */
static uint32_t first_type(const vulkan_properties_t *card, uint32_t allowed,
                           VkMemoryPropertyFlags wanted) {
    uint32_t type = 0;
    while (
        type < card->memory.memoryTypeCount &&
        !(allowed >> type & 1 && (card->memory.memoryTypes[type].propertyFlags & wanted) == wanted))
        type++;
    return type;
}

/* Every device has a local type and a mappable one, but the latter need not come cached. */
static uint32_t memory_type(const vulkan_properties_t *card, uint32_t allowed,
                            VkMemoryPropertyFlags wanted) {
    const uint32_t best = first_type(card, allowed, wanted);
    if (best < card->memory.memoryTypeCount)
        return best;
    return first_type(card, allowed, wanted & ~(uint32_t)VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
}

static opscope_status create(const vulkan_session_t *self, size_t size,
                             VkMemoryPropertyFlags wanted, vulkan_memory_t *out) {
    const vulkan_driver_t *vk = &self->driver;
    *out = (vulkan_memory_t){0};
    if (size > self->properties.max_allocation_bytes)
        return OPSCOPE_FAIL(
            OPSCOPE_UNSUPPORTED, "%zu bytes are more than the %zu that %s allocates at once", size,
            (size_t)self->properties.max_allocation_bytes, self->properties.core.deviceName);
    const VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = size,
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    OPSCOPE_TRY(opscope_vulkan_check(vk->vkCreateBuffer(self->device, &buffer, NULL, &out->buffer),
                                     "create a buffer"));
    VkMemoryRequirements needs;
    vk->vkGetBufferMemoryRequirements(self->device, out->buffer, &needs);
    const VkMemoryAllocateInfo memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size,
        .memoryTypeIndex = memory_type(&self->properties, needs.memoryTypeBits, wanted)};
    VkResult result = vk->vkAllocateMemory(self->device, &memory, NULL, &out->memory);
    if (result == VK_SUCCESS)
        result = vk->vkBindBufferMemory(self->device, out->buffer, out->memory, 0);
    return opscope_vulkan_check(result, "allocate GPU memory");
}

opscope_status opscope_vulkan_allocate(const vulkan_session_t *self, size_t size,
                                       vulkan_memory_t *out) {
    return create(self, size, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, out);
}

void opscope_vulkan_free(const vulkan_session_t *self, const vulkan_memory_t *subject) {
    self->driver.vkDestroyBuffer(self->device, subject->buffer, NULL);
    self->driver.vkFreeMemory(self->device, subject->memory, NULL);
}

opscope_status opscope_vulkan_begin(const vulkan_session_t *self) {
    const VkCommandBufferBeginInfo once = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    VkResult result = self->driver.vkResetCommandPool(self->device, self->command_pool, 0);
    if (result == VK_SUCCESS)
        result = self->driver.vkBeginCommandBuffer(self->commands, &once);
    return opscope_vulkan_check(result, "begin a command buffer");
}

opscope_status opscope_vulkan_finish(const vulkan_session_t *self) {
    const vulkan_driver_t *vk = &self->driver;
    /* Waiting alone would not make the writes visible, to the host or to later commands. */
    const VkMemoryBarrier to_all = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                    .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                    .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT |
                                                     VK_ACCESS_MEMORY_WRITE_BIT |
                                                     VK_ACCESS_HOST_READ_BIT};
    vk->vkCmdPipelineBarrier(self->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                             VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                             &to_all, 0, NULL, 0, NULL);
    const VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                     .commandBufferCount = 1,
                                     .pCommandBuffers = &self->commands};
    VkResult result = vk->vkEndCommandBuffer(self->commands);
    if (result == VK_SUCCESS)
        result = vk->vkQueueSubmit(self->queue, 1, &submission, VK_NULL_HANDLE);
    if (result == VK_SUCCESS)
        result = vk->vkQueueWaitIdle(self->queue);
    return opscope_vulkan_check(result, "run a command buffer");
}

typedef struct {
    vulkan_memory_t memory;
    char *mapped;
    size_t size, used;
} staging_t;

/* Its memory must be freed even if this fails. */
static opscope_status create_staging(const vulkan_session_t *self, size_t total,
                                     VkMemoryPropertyFlags wanted, staging_t *out) {
    *out = (staging_t){.size = smaller(total, STAGING_BYTES)};
    OPSCOPE_TRY(create(self, out->size, wanted, &out->memory));
    return opscope_vulkan_check(self->driver.vkMapMemory(self->device, out->memory.memory, 0,
                                                         VK_WHOLE_SIZE, 0, (void **)&out->mapped),
                                "map a staging buffer");
}

/* Waits for the queue only when the staging buffer is full. */
static opscope_status stage(const vulkan_session_t *self, staging_t *through,
                            const vulkan_upload_t *upload) {
    for (size_t done = 0; done < upload->size;) {
        if (through->used == through->size) {
            OPSCOPE_TRY(opscope_vulkan_finish(self));
            OPSCOPE_TRY(opscope_vulkan_begin(self));
            through->used = 0;
        }
        const size_t piece = smaller(upload->size - done, through->size - through->used);
        memcpy(through->mapped + through->used, (const char *)upload->bytes + done, piece);
        self->driver.vkCmdCopyBuffer(
            self->commands, through->memory.buffer, upload->to.buffer, 1,
            &(VkBufferCopy){through->used, upload->to.offset + done, piece});
        through->used += piece;
        done += piece;
    }
    return OPSCOPE_OK;
}

static opscope_status stage_all(const vulkan_session_t *self, staging_t *through,
                                const vulkan_upload_t *first) {
    OPSCOPE_TRY(opscope_vulkan_begin(self));
    for (const vulkan_upload_t *each = first; each; each = each->next)
        OPSCOPE_TRY(stage(self, through, each));
    return opscope_vulkan_finish(self);
}

opscope_status opscope_vulkan_write(const vulkan_session_t *self, const vulkan_upload_t *first) {
    size_t total = 0;
    for (const vulkan_upload_t *each = first; each; each = each->next)
        total += each->size;
    staging_t through;
    opscope_status status = create_staging(self, total, MAPPABLE, &through);
    if (status == OPSCOPE_OK)
        status = stage_all(self, &through, first);
    opscope_vulkan_free(self, &through.memory);
    return status;
}

static opscope_status read_pieces(const vulkan_session_t *self, const staging_t *through,
                                  const vulkan_memory_t *from, char *bytes, size_t size) {
    for (size_t done = 0; done < size; done += through->size) {
        const size_t piece = smaller(size - done, through->size);
        OPSCOPE_TRY(opscope_vulkan_begin(self));
        self->driver.vkCmdCopyBuffer(self->commands, from->buffer, through->memory.buffer, 1,
                                     &(VkBufferCopy){from->offset + done, 0, piece});
        OPSCOPE_TRY(opscope_vulkan_finish(self));
        memcpy(bytes + done, through->mapped, piece);
    }
    return OPSCOPE_OK;
}

/* A discrete GPU's first mappable type is write-combined, which the host reads very slowly. */
opscope_status opscope_vulkan_read(const vulkan_session_t *self, const vulkan_memory_t *from,
                                   void *bytes, size_t size) {
    staging_t through;
    opscope_status status =
        create_staging(self, size, MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, &through);
    if (status == OPSCOPE_OK)
        status = read_pieces(self, &through, from, bytes, size);
    opscope_vulkan_free(self, &through.memory);
    return status;
}
