/* Device-local buffers, and copies to and from them. Every copy is staged: a discrete GPU needs
 * that, and on the others it costs one more pass over the weights, once. */
#include <string.h>

#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

enum { STAGING_BYTES = 16 << 20 };

/* Drivers list the types in order of preference, and always have the two kinds asked for here. */
static uint32_t memory_type(const vulkan_card *card, uint32_t allowed,
                            VkMemoryPropertyFlags wanted) {
    uint32_t type = 0;
    while (
        type + 1 < card->memory.memoryTypeCount &&
        !(allowed >> type & 1 && (card->memory.memoryTypes[type].propertyFlags & wanted) == wanted))
        type++;
    return type;
}

static opscope_status create(const vulkan_session *self, size_t size, VkMemoryPropertyFlags wanted,
                             vulkan_memory *out) {
    const vulkan_driver *vk = &self->driver;
    *out = (vulkan_memory){0};
    if (size > self->card.largest_allocation)
        return OPSCOPE_FAIL(
            OPSCOPE_UNSUPPORTED, "%zu bytes are more than the %zu that %s allocates at once", size,
            (size_t)self->card.largest_allocation, self->card.properties.deviceName);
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
        .memoryTypeIndex = memory_type(&self->card, needs.memoryTypeBits, wanted)};
    VkResult result = vk->vkAllocateMemory(self->device, &memory, NULL, &out->memory);
    if (result == VK_SUCCESS)
        result = vk->vkBindBufferMemory(self->device, out->buffer, out->memory, 0);
    return opscope_vulkan_check(result, "allocate GPU memory");
}

opscope_status opscope_vulkan_allocate(const vulkan_session *self, size_t size,
                                       vulkan_memory *out) {
    return create(self, size, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, out);
}

void opscope_vulkan_free(const vulkan_session *self, const vulkan_memory *subject) {
    self->driver.vkDestroyBuffer(self->device, subject->buffer, NULL);
    self->driver.vkFreeMemory(self->device, subject->memory, NULL);
}

opscope_status opscope_vulkan_begin(const vulkan_session *self) {
    const VkCommandBufferBeginInfo once = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    VkResult result = self->driver.vkResetCommandPool(self->device, self->command_pool, 0);
    if (result == VK_SUCCESS)
        result = self->driver.vkBeginCommandBuffer(self->commands, &once);
    return opscope_vulkan_check(result, "begin a command buffer");
}

opscope_status opscope_vulkan_finish(const vulkan_session *self) {
    const vulkan_driver *vk = &self->driver;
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

static opscope_status copy_pieces(const vulkan_session *self, const vulkan_memory *staging,
                                  const vulkan_memory *there, char *here, size_t size,
                                  bool is_upload) {
    void *mapped;
    OPSCOPE_TRY(opscope_vulkan_check(
        self->driver.vkMapMemory(self->device, staging->memory, 0, VK_WHOLE_SIZE, 0, &mapped),
        "map a staging buffer"));
    for (size_t done = 0; done < size; done += STAGING_BYTES) {
        const size_t piece = size - done < STAGING_BYTES ? size - done : STAGING_BYTES;
        OPSCOPE_TRY(opscope_vulkan_begin(self));
        if (is_upload) {
            memcpy(mapped, here + done, piece);
            self->driver.vkCmdCopyBuffer(self->commands, staging->buffer, there->buffer, 1,
                                         &(VkBufferCopy){0, there->offset + done, piece});
        } else {
            self->driver.vkCmdCopyBuffer(self->commands, there->buffer, staging->buffer, 1,
                                         &(VkBufferCopy){there->offset + done, 0, piece});
        }
        OPSCOPE_TRY(opscope_vulkan_finish(self));
        if (!is_upload)
            memcpy(here + done, mapped, piece);
    }
    return OPSCOPE_OK;
}

static opscope_status copy(const vulkan_session *self, const vulkan_memory *there, char *here,
                           size_t size, bool is_upload) {
    vulkan_memory staging;
    opscope_status status = create(
        self, size < STAGING_BYTES ? size : STAGING_BYTES,
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, &staging);
    if (status == OPSCOPE_OK)
        status = copy_pieces(self, &staging, there, here, size, is_upload);
    opscope_vulkan_free(self, &staging);
    return status;
}

opscope_status opscope_vulkan_write(const vulkan_session *self, const vulkan_memory *to,
                                    const void *bytes, size_t size) {
    return copy(self, to, (char *)bytes, size, true);
}

opscope_status opscope_vulkan_read(const vulkan_session *self, const vulkan_memory *from,
                                   void *bytes, size_t size) {
    return copy(self, from, bytes, size, false);
}
