/* Watches a session's allocations, through its table of the driver's functions. */
#include "base/random.h"
#include "tests/device/vulkan/host.h"

static vulkan_driver_t real;
static size_t allocations, waits;
static uint32_t last_type;

/* Whatever types a test makes up, the first real one stands in for them. */
static VkResult allocate_first_type(VkDevice owner, const VkMemoryAllocateInfo *requested,
                                    const VkAllocationCallbacks *allocator, VkDeviceMemory *out) {
    VkMemoryAllocateInfo first = *requested;
    first.memoryTypeIndex = 0;
    last_type = requested->memoryTypeIndex;
    allocations++;
    return real.vkAllocateMemory(owner, &first, allocator, out);
}

static void allow_all_types(VkDevice owner, VkBuffer buffer, VkMemoryRequirements *out) {
    real.vkGetBufferMemoryRequirements(owner, buffer, out);
    out->memoryTypeBits = UINT32_MAX;
}

static VkResult wait_idle(VkQueue queue) {
    waits++;
    return real.vkQueueWaitIdle(queue);
}

static vulkan_session_t *watch(const rig_t *rig) {
    vulkan_session_t *session = rig->where.session.state;
    real = session->driver;
    session->driver.vkAllocateMemory = allocate_first_type;
    session->driver.vkGetBufferMemoryRequirements = allow_all_types;
    session->driver.vkQueueWaitIdle = wait_idle;
    allocations = waits = 0;
    return session;
}

enum { TENSORS = 100, LARGE_BYTES = 12 << 20 };

/* No block of 16 MiB holds two of the three large ones, and they overflow the staging buffer. */
static size_t size_of(size_t tensor) {
    return tensor % 40 == 10 ? LARGE_BYTES : 1000 + 4 * tensor;
}

void tensors_share_blocks(void **state) {
    static float content[LARGE_BYTES / sizeof(float) + TENSORS], back[COUNT_OF(content)];
    const opscope_session *session = &((rig_t *)*state)->where.session;
    vulkan_session_t *watched = watch(*state);
    watched->properties.max_allocation_bytes = 16 << 20;
    random_fill_gaussian(&(rng_t){1}, content, COUNT_OF(content));
    const void *copies[TENSORS];
    for (size_t i = 0; i < TENSORS; i++)
        assert_int_equal(session->executor->upload(session, content + i, size_of(i), &copies[i]),
                         OPSCOPE_OK);
    assert_int_equal(session->executor->finish_uploads(session), OPSCOPE_OK);
    assert_int_equal(allocations, 3 + 1);
    assert_int_equal(waits, 3);
    for (size_t i = 0; i < TENSORS; i++) {
        const vulkan_memory_t *copy = copies[i];
        assert_int_equal(copy->offset % DESCRIPTOR_ALIGNMENT, 0);
        assert_int_equal(opscope_vulkan_read(watched, copy, back, size_of(i)), OPSCOPE_OK);
        assert_memory_equal(back, content + i, size_of(i));
    }
}

void readback_prefers_cached_memory(void **state) {
    enum { LOCAL, UNCACHED, CACHED, TYPES };
    vulkan_session_t *session = watch(*state);
    VkMemoryType *types = session->properties.memory.memoryTypes;
    types[LOCAL].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    types[UNCACHED].propertyFlags =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    types[CACHED].propertyFlags =
        types[UNCACHED].propertyFlags | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    session->properties.memory.memoryTypeCount = TYPES;

    uint32_t word = 0;
    vulkan_upload_t upload = {.bytes = &word, .size = sizeof word};
    assert_int_equal(opscope_vulkan_allocate(session, sizeof word, &upload.to), OPSCOPE_OK);
    assert_int_equal(last_type, LOCAL);
    assert_int_equal(opscope_vulkan_write(session, &upload), OPSCOPE_OK);
    assert_int_equal(last_type, UNCACHED);
    assert_int_equal(opscope_vulkan_read(session, &upload.to, &word, sizeof word), OPSCOPE_OK);
    assert_int_equal(last_type, CACHED);
    session->properties.memory.memoryTypeCount = CACHED;
    assert_int_equal(opscope_vulkan_read(session, &upload.to, &word, sizeof word), OPSCOPE_OK);
    assert_int_equal(last_type, UNCACHED);
    opscope_vulkan_free(session, &upload.to);
}
