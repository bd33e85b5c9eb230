/* The state of a session on a Vulkan device, and the parts of its executor. */
#ifndef RUNTIME_VULKAN_SESSION_H
#define RUNTIME_VULKAN_SESSION_H

#include "runtime/model.h"
#include "runtime/vulkan_driver.h"

/* No device needs a descriptor aligned to more. Kernels are told their data's offset within it. */
enum { DESCRIPTOR_ALIGNMENT = 256 };

typedef struct {
    vulkan_driver_t driver;
    vulkan_properties_t properties;
    VkDevice device;
    VkQueue queue;
    VkCommandPool command_pool;
    VkCommandBuffer commands; /* for copies */
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;
    struct vulkan_pipeline *pipelines;
    struct vulkan_upload *weights, *last_weights;

    /* What one dispatch may span. The device's limits, unless a test lowers them. */
    size_t max_binding_bytes, max_workgroups;
    /* Bytes bound past the end of the caller's buffers. Drivers may drop a stray access silently,
     * so verification puts its guard bands within reach. */
    size_t extra_bound_bytes;
    struct vulkan_pacer *pacer; /* set only while the tuner records a call */
} vulkan_session_t;

/* An operation's `weights` points to one of these. */
typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    size_t offset;
} vulkan_memory_t;

/* vulkan_memory.c */

/* A storage buffer in device-local memory. It must be freed even if this fails. */
opscope_status opscope_vulkan_allocate(const vulkan_session_t *session, size_t size,
                                       vulkan_memory_t *out);
void opscope_vulkan_free(const vulkan_session_t *session, const vulkan_memory_t *memory);

typedef struct vulkan_upload {
    vulkan_memory_t to;
    const void *bytes;
    size_t size;
    struct vulkan_upload *next;
} vulkan_upload_t;

/* These copy through one staging buffer, and wait. */
opscope_status opscope_vulkan_write(const vulkan_session_t *session, const vulkan_upload_t *first);
opscope_status opscope_vulkan_read(const vulkan_session_t *session, const vulkan_memory_t *from,
                                   void *bytes, size_t size);

/* Between these, record into session->commands. Finishing submits them and waits. */
opscope_status opscope_vulkan_begin(const vulkan_session_t *session);
opscope_status opscope_vulkan_finish(const vulkan_session_t *session);

/* vulkan_weights.c */

/* `copy` is a vulkan_memory_t that the session owns. It is empty until all weights are placed. */
opscope_status opscope_vulkan_add_weights(const opscope_session *base, const void *bytes,
                                          size_t size, const void **copy);
opscope_status opscope_vulkan_place_weights(const opscope_session *base);
void opscope_vulkan_free_weights(vulkan_session_t *session);

/* vulkan_pipelines.c */

/* A model's layers share their kernels, so each is built once for all of them. */
typedef struct vulkan_pipeline {
    const opscope_module *source;
    uint32_t threads;
    VkPipeline handle;
    size_t users;
    bool is_warm; /* for whoever times it: some drivers finish compiling in the first dispatch */
    double seconds_per_work; /* for a vulkan_pacer; 0 until it has run */
    struct vulkan_pipeline *next;
} vulkan_pipeline_t;

/* In the order of the templates' constant_id. */
typedef struct {
    uint32_t threads, subgroup_size;
    matrix_shape_t f16_shape, int8_shape;
} vulkan_specialization_t;

uint32_t opscope_vulkan_threads(const opscope_step *step, uint32_t subgroup_size);
opscope_status opscope_vulkan_create_layouts(vulkan_session_t *session);
opscope_status opscope_vulkan_load_kernels(opscope_op *op);
void opscope_vulkan_unload_kernels(opscope_op *op);
vulkan_pipeline_t *opscope_vulkan_pipeline(const opscope_op *op, size_t plan, size_t step);

/* vulkan_launch.c */

/* The bindings and push constants of templates/glsl/launch.glsl. */
enum { BIND_STRIPS, BIND_HEADER, BIND_INPUT, BIND_OUTPUT, BIND_ADDEND, BIND_BIAS, BINDINGS };

typedef struct {
    uint32_t m, first_task, epilogue_flags;
    uint32_t starts[BINDINGS];
    uint32_t input_stride, output_stride, addend_stride;
    uint32_t k, n, splits, strip_bytes;
} vulkan_constants_t;

/* Lets whoever submits the command buffer keep each submission short. Work is in multiply-adds. */
typedef struct vulkan_pacer {
    /* How many of `tasks` one submission has room for; at least one. */
    size_t (*tasks_that_fit)(const struct vulkan_pacer *pacer, const vulkan_pipeline_t *pipeline,
                             double task_work, size_t tasks);
    /* Before each dispatch. It may lower `tasks`, and submit the command buffer and begin it anew.
     */
    opscope_status (*reserve)(struct vulkan_pacer *pacer, vulkan_pipeline_t *pipeline,
                              double task_work, size_t *tasks);
} vulkan_pacer_t;

opscope_status opscope_vulkan_launch(const opscope_op *op, const opscope_grid *grid,
                                     const opscope_args *args);

/* Makes what earlier dispatches wrote visible to later ones. */
void opscope_vulkan_barrier(const vulkan_session_t *session, VkCommandBuffer commands);

static inline size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

#endif
