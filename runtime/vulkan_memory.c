/* Device-local buffers, and copies to and from them. Every copy is staged: a discrete GPU needs
 * that, and on the others it costs one more pass over the weights, once. */
#include <string.h>

#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

enum { STAGING_BYTES = 16 << 20 };
enum { MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT };

/* Drivers list the types in order of preference. If none fits, this gives their count. */
static uint32_t first_type(const vulkan_properties_t *properties, uint32_t allowed,
                           VkMemoryPropertyFlags flags) {
    uint32_t type = 0;
    while (type < properties->memory.memoryTypeCount &&
           !(allowed >> type & 1 &&
             (properties->memory.memoryTypes[type].propertyFlags & flags) == flags))
        type++;
    return type;
}

/* Every device has a local type and a mappable one, but the latter need not come cached. */
static uint32_t memory_type(const vulkan_properties_t *properties, uint32_t allowed,
                            VkMemoryPropertyFlags flags) {
    const uint32_t best = first_type(properties, allowed, flags);
    if (best < properties->memory.memoryTypeCount)
        return best;
    return first_type(properties, allowed, flags & ~(uint32_t)VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
}

static opscope_status create(const vulkan_session_t *session, size_t size,
                             VkMemoryPropertyFlags flags, vulkan_memory_t *out) {
    const vulkan_driver_t *vk = &session->driver;
    *out = (vulkan_memory_t){0};
    if (size > session->properties.max_allocation_bytes)
        return OPSCOPE_FAIL(
            OPSCOPE_UNSUPPORTED, "%zu bytes are more than the %zu that %s allocates at once", size,
            (size_t)session->properties.max_allocation_bytes, session->properties.core.deviceName);
    const VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = size,
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    OPSCOPE_TRY(opscope_vulkan_check(
        vk->vkCreateBuffer(session->device, &buffer, NULL, &out->buffer), "create a buffer"));
    VkMemoryRequirements requirements;
    vk->vkGetBufferMemoryRequirements(session->device, out->buffer, &requirements);
    const VkMemoryAllocateInfo memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = requirements.size,
        .memoryTypeIndex = memory_type(&session->properties, requirements.memoryTypeBits, flags)};
    VkResult result = vk->vkAllocateMemory(session->device, &memory, NULL, &out->memory);
    if (result == VK_SUCCESS)
        result = vk->vkBindBufferMemory(session->device, out->buffer, out->memory, 0);
    return opscope_vulkan_check(result, "allocate GPU memory");
}

opscope_status opscope_vulkan_allocate(const vulkan_session_t *session, size_t size,
                                       vulkan_memory_t *out) {
    return create(session, size, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, out);
}

void opscope_vulkan_free(const vulkan_session_t *session, const vulkan_memory_t *memory) {
    session->driver.vkDestroyBuffer(session->device, memory->buffer, NULL);
    session->driver.vkFreeMemory(session->device, memory->memory, NULL);
}

opscope_status opscope_vulkan_begin(const vulkan_session_t *session) {
    const VkCommandBufferBeginInfo once = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    VkResult result = session->driver.vkResetCommandPool(session->device, session->command_pool, 0);
    if (result == VK_SUCCESS)
        result = session->driver.vkBeginCommandBuffer(session->commands, &once);
    return opscope_vulkan_check(result, "begin a command buffer");
}

opscope_status opscope_vulkan_finish(const vulkan_session_t *session) {
    const vulkan_driver_t *vk = &session->driver;
    /* Waiting alone would not make the writes visible, to the host or to later commands. */
    const VkMemoryBarrier to_all = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                    .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                    .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT |
                                                     VK_ACCESS_MEMORY_WRITE_BIT |
                                                     VK_ACCESS_HOST_READ_BIT};
    vk->vkCmdPipelineBarrier(session->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                             VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                             &to_all, 0, NULL, 0, NULL);
    const VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                     .commandBufferCount = 1,
                                     .pCommandBuffers = &session->commands};
    VkResult result = vk->vkEndCommandBuffer(session->commands);
    if (result == VK_SUCCESS)
        result = vk->vkQueueSubmit(session->queue, 1, &submission, VK_NULL_HANDLE);
    if (result == VK_SUCCESS)
        result = vk->vkQueueWaitIdle(session->queue);
    return opscope_vulkan_check(result, "run a command buffer");
}

typedef struct {
    vulkan_memory_t memory;
    char *mapped;
    size_t size, used;
} staging_t;

/* Its memory must be freed even if this fails. */
static opscope_status create_staging(const vulkan_session_t *session, size_t total,
                                     VkMemoryPropertyFlags flags, staging_t *out) {
    *out = (staging_t){.size = smaller(total, STAGING_BYTES)};
    OPSCOPE_TRY(create(session, out->size, flags, &out->memory));
    return opscope_vulkan_check(session->driver.vkMapMemory(session->device, out->memory.memory, 0,
                                                            VK_WHOLE_SIZE, 0,
                                                            (void **)&out->mapped),
                                "map a staging buffer");
}

/* Waits for the queue only when the staging buffer is full. */
static opscope_status stage(const vulkan_session_t *session, staging_t *staging,
                            const vulkan_upload_t *upload) {
    for (size_t done = 0; done < upload->size;) {
        if (staging->used == staging->size) {
            OPSCOPE_TRY(opscope_vulkan_finish(session));
            OPSCOPE_TRY(opscope_vulkan_begin(session));
            staging->used = 0;
        }
        const size_t piece = smaller(upload->size - done, staging->size - staging->used);
        memcpy(staging->mapped + staging->used, (const char *)upload->bytes + done, piece);
        session->driver.vkCmdCopyBuffer(
            session->commands, staging->memory.buffer, upload->to.buffer, 1,
            &(VkBufferCopy){staging->used, upload->to.offset + done, piece});
        staging->used += piece;
        done += piece;
    }
    return OPSCOPE_OK;
}

static opscope_status stage_all(const vulkan_session_t *session, staging_t *staging,
                                const vulkan_upload_t *first) {
    OPSCOPE_TRY(opscope_vulkan_begin(session));
    for (const vulkan_upload_t *upload = first; upload; upload = upload->next)
        OPSCOPE_TRY(stage(session, staging, upload));
    return opscope_vulkan_finish(session);
}

opscope_status opscope_vulkan_write(const vulkan_session_t *session, const vulkan_upload_t *first) {
    size_t total = 0;
    for (const vulkan_upload_t *upload = first; upload; upload = upload->next)
        total += upload->size;
    staging_t staging;
    opscope_status status = create_staging(session, total, MAPPABLE, &staging);
    if (status == OPSCOPE_OK)
        status = stage_all(session, &staging, first);
    opscope_vulkan_free(session, &staging.memory);
    return status;
}

static opscope_status read_pieces(const vulkan_session_t *session, const staging_t *staging,
                                  const vulkan_memory_t *from, char *bytes, size_t size) {
    for (size_t done = 0; done < size; done += staging->size) {
        const size_t piece = smaller(size - done, staging->size);
        OPSCOPE_TRY(opscope_vulkan_begin(session));
        session->driver.vkCmdCopyBuffer(session->commands, from->buffer, staging->memory.buffer, 1,
                                        &(VkBufferCopy){from->offset + done, 0, piece});
        OPSCOPE_TRY(opscope_vulkan_finish(session));
        memcpy(bytes + done, staging->mapped, piece);
    }
    return OPSCOPE_OK;
}

/* A discrete GPU's first mappable type is write-combined, which the host reads very slowly. */
opscope_status opscope_vulkan_read(const vulkan_session_t *session, const vulkan_memory_t *from,
                                   void *bytes, size_t size) {
    staging_t staging;
    opscope_status status =
        create_staging(session, size, MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, &staging);
    if (status == OPSCOPE_OK)
        status = read_pieces(session, &staging, from, bytes, size);
    opscope_vulkan_free(session, &staging.memory);
    return status;
}
