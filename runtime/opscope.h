/* libopscope runs the kernels that opscope-gen made: Y = X W^T (+ bias), with W of N x K, X of
 * M x K and Y of M x N, all row-major.
 *
 *     open -> bind -> find -> matmul ... -> unbind -> close      for a weights file
 *     op_create -> matmul ... -> op_destroy                      for weights in your own memory
 *
 * Nothing here prints or aborts. A struct that begins with `size` may gain fields in later
 * releases: zero it, set `size` to its sizeof, and the fields you leave out keep their defaults. */
#ifndef OPSCOPE_H
#define OPSCOPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPSCOPE_API __attribute__((visibility("default")))

typedef enum {
    OPSCOPE_OK = 0,
    OPSCOPE_INVALID_ARGUMENT = 1,
    OPSCOPE_BAD_FILE = 2,    /* missing, truncated, damaged or of another kind */
    OPSCOPE_TOO_NEW = 3,     /* made for a later libopscope */
    OPSCOPE_UNSUPPORTED = 4, /* no kernel for these weights on this device */
    OPSCOPE_SYSTEM_ERROR = 5
} opscope_status;

typedef enum { OPSCOPE_CPU = 0, OPSCOPE_CUDA = 1, OPSCOPE_VULKAN = 2 } opscope_target;
typedef enum { OPSCOPE_F32 = 0, OPSCOPE_F16 = 1, OPSCOPE_BF16 = 2 } opscope_type;

typedef struct opscope_kernel_table opscope_kernel_table; /* a bundle's NAME_kernels */
typedef struct opscope_model opscope_model;               /* kernels and mapped weights */
typedef struct opscope_instance opscope_instance;         /* a model made ready for one device */
typedef struct opscope_op opscope_op;                     /* one tensor's product */
typedef struct opscope_pool opscope_pool;

/* Why the calling thread's last failed call failed. */
OPSCOPE_API const char *opscope_last_error(void);

/* Maps a weights file, checks it against its checksums and pairs it with linked-in kernels. */
OPSCOPE_API opscope_status opscope_open(const opscope_kernel_table *kernels,
                                        const char *weights_path, opscope_model **model);

/* The same for the bytes of a weights file, such as opscope_pack_finish gives. They are used in
 * place, so they must begin at a multiple of 64 and outlive the model. */
OPSCOPE_API opscope_status opscope_open_memory(const opscope_kernel_table *kernels,
                                               const void *weights, size_t size,
                                               opscope_model **model);

/* The same for a bundle found at run time. A damaged library is refused before it is loaded, but
 * this runs the bundle's code: open only what you would be willing to link. */
OPSCOPE_API opscope_status opscope_open_bundle(const char *folder, opscope_model **model);

/* The same for a bundle's or an exported library's kernels, with weights from elsewhere. */
OPSCOPE_API opscope_status opscope_open_library(const char *folder, const char *weights_path,
                                                opscope_model **model);

/* Checks and loads such kernels alone, for opscope_open_memory or libopscope-pack. They stay loaded
 * until the process ends. */
OPSCOPE_API opscope_status opscope_load_table(const char *folder,
                                              const opscope_kernel_table **kernels);

/* Unbind the model's instances first. NULL is allowed. */
OPSCOPE_API void opscope_close(opscope_model *model);

/* What kernels may need of a VkDevice, beyond Vulkan 1.1: the features to enable, with the
 * extensions that they belong to. */
enum {
    OPSCOPE_VULKAN_SUBGROUPS = 1,     /* computeFullSubgroups */
    OPSCOPE_VULKAN_DOT = 2,           /* shaderIntegerDotProduct */
    OPSCOPE_VULKAN_F16_MATRICES = 4,  /* cooperativeMatrix, shaderFloat16, vulkanMemoryModel and
                                         vulkanMemoryModelDeviceScope */
    OPSCOPE_VULKAN_INT8_MATRICES = 8, /* those and shaderInt8 */
    OPSCOPE_VULKAN_PUSH_DESCRIPTORS =
        1 << 16 /* VK_KHR_push_descriptor; never needed, but it spares a pool */
};

/* The bits that the best Vulkan kernels for the model's weights need. It may hold others that need
 * fewer. */
OPSCOPE_API uint64_t opscope_vulkan_features(const opscope_model *model);

/* The handles must outlive the instance. */
typedef struct {
    size_t size;
    void *instance, *physical_device, *device; /* of Vulkan 1.1 or later */
    void *queue; /* binding uploads through it, and waits for it to be idle; nothing else uses it */
    uint64_t queue_family; /* of that queue, and of those that will run the kernels */
    uint64_t features;     /* the OPSCOPE_VULKAN_ bits that the device was created with */
} opscope_vulkan_context;

typedef struct {
    size_t size;
    opscope_target target;
    uint32_t threads; /* how many threads `parallel_for` will use; 0 means one per usable CPU */
    const char *arch; /* use only this architecture's kernels; NULL takes the best that runs */
    /* On Vulkan, an opscope_vulkan_context. On CUDA, a CUcontext, which must outlive the instance;
     * or NULL for ... */
    void *context;
    uint64_t number; /* ... the primary context of this GPU, which the CUDA runtime also uses */
    /* The types of X and Y that will do, as bits such as 1 << OPSCOPE_F16. An exported library may
     * have several; 0 takes f32 (f16 on CUDA) if a tensor has such kernels, and otherwise any. */
    uint64_t io_types;
} opscope_device;

/* Chooses code for every tensor, and does all allocation, loading and uploading. A NULL device is
 * the CPU's defaults. Let a GPU finish an instance's work before unbinding it. */
OPSCOPE_API opscope_status opscope_bind(const opscope_model *model, const opscope_device *device,
                                        opscope_instance **instance);
OPSCOPE_API void opscope_unbind(opscope_instance *instance);

/* Operations live as long as their instance. An unknown name or index gives NULL. */
OPSCOPE_API size_t opscope_count(const opscope_instance *instance);
OPSCOPE_API const opscope_op *opscope_at(const opscope_instance *instance, size_t index);
OPSCOPE_API const opscope_op *opscope_find(const opscope_instance *instance, const char *name);

/* A matrix that is packed for the CPU in the caller's own memory, as opscope_pack.h does it; or a
 * stack of such matrices, such as a layer's experts. */
typedef struct {
    size_t size;
    size_t rows, cols;   /* N and K */
    size_t count;        /* of matrices, which follow one another with no gap; 0 means 1 */
    const char *storage; /* the format with its details, such as "int4-g32,scales=f32" */
    void *weights;       /* at a multiple of 64; only packing writes through it */
} opscope_matrix;

typedef struct {
    size_t size;
    /* Plans for the very shape win over those for any shape. Otherwise the first library wins. */
    const opscope_kernel_table *const *libraries;
    size_t library_count;
    const opscope_device *device; /* a CPU; NULL takes its defaults */
    const char *activations;      /* NULL takes the first that the winning library has */
    uint64_t indexes_rows;        /* non-zero passes over plans that lack `x_rows` and `y_rows` */
} opscope_op_options;

/* Makes an operation that uses the weights in place. They need not be filled in until it is called,
 * and with null `weights` each call brings its own. They and the libraries must outlive it.
 * OPSCOPE_UNSUPPORTED means that no library has a plan for that storage that runs here. */
OPSCOPE_API opscope_status opscope_op_create(const opscope_matrix *matrix,
                                             const opscope_op_options *options, opscope_op **op);
/* NULL is allowed. */
OPSCOPE_API void opscope_op_destroy(opscope_op *op);

typedef struct {
    size_t size;
    const char *name;  /* empty for an operation from opscope_op_create */
    size_t rows, cols; /* N and K */
    const char *format;
    const char *activations; /* how X is rounded before the product */
    size_t weight_bytes;
    const char *arch;
    const char *kernel;   /* the kernel that serves the `m` asked about */
    opscope_type io_type; /* of X and Y */
    uint32_t reserved;
    uint64_t is_open; /* non-zero if the kernel serves any shape, and so was not tuned for this */
} opscope_info;

OPSCOPE_API opscope_status opscope_describe(const opscope_op *op, size_t m, opscope_info *info);

/* Bytes of workspace that serve any batch of up to m tokens (rows of X), at any alignment; SIZE_MAX
 * if that overflows. It may be 0, and then no workspace need be given. */
OPSCOPE_API size_t opscope_workspace_size(const opscope_op *op, size_t m);

/* Must call task(argument, i) once for each i below count, on any threads and in any order, and
 * return when all have finished. Tasks never wait for one another. */
typedef void opscope_task(void *argument, size_t index);
typedef void opscope_parallel_for(void *context, size_t count, opscope_task *task, void *argument);

typedef struct {
    __extension__ union {    /* which C99 lacks */
        const void *pointer; /* the device's own; written through for Y and the workspace */
        uint64_t handle;     /* or the same as an integer, such as a CUdeviceptr; or a VkBuffer */
    };
    size_t offset; /* in bytes */
} opscope_buffer;

typedef struct {
    size_t size;
    size_t m;
    opscope_buffer x, y, workspace;     /* must not overlap; X and Y need element alignment only */
    opscope_buffer bias;                /* N values of f32, or a null pointer */
    size_t x_stride, y_stride;          /* elements from one row to the next; 0 means K and N */
    opscope_parallel_for *parallel_for; /* NULL runs on the calling thread */
    void *parallel_context;
    uint64_t accumulate; /* non-zero adds to Y */
    /* A CUstream or cudaStream_t of the bound context, where NULL is its default; or a
     * VkCommandBuffer that is recording. */
    void *stream;
    /* A VkDescriptorPool, unless descriptors are pushed. Each dispatch takes one set from it. */
    uint64_t descriptor_pool;
    /* On the CPU, for mixtures of experts. Token i is row x_rows[i] of X, and goes to row y_rows[i]
     * of Y; NULL means row i. Rows of X may repeat, and rows of Y may not. */
    const uint32_t *x_rows, *y_rows;
    size_t matrix; /* which of a stack's */
    /* Other weights of the same storage and shape, for an operation from opscope_op_create. A
     * model's layers can so share one operation, which then stays in the cache. */
    const void *weights;
} opscope_args;

/* A set has this many storage buffers. A call is at most this many dispatches, unless a buffer is
 * longer than the device binds at once. */
enum { OPSCOPE_VULKAN_SET_BUFFERS = 6, OPSCOPE_VULKAN_USUAL_SETS = 6 };

/* Never allocates or starts a thread, and uses under 64 KiB of stack. Any number of threads may
 * call it on one operation, each with its own workspace. On a GPU it only queues launches on the
 * stream, so a graph can capture it, and the bound context need not be current.
 *
 * On Vulkan it records compute dispatches, with barriers between them but none before or after,
 * and replaces the bound compute pipeline, descriptor set 0 and push constants. They read X and the
 * bias, and read and write Y and the workspace, as storage buffers of whole 32-bit words.
 * Vulkan does not lock what is recorded into, so each thread also needs its own command buffer,
 * from its own command pool, and its own descriptor pool unless descriptors are pushed. */
OPSCOPE_API opscope_status opscope_matmul(const opscope_op *op, const opscope_args *args);

/* One of `count` shares of a call. */
typedef struct {
    size_t size;
    size_t index, count;
    void (*barrier)(void *context); /* returns once all `count` threads have called it */
    void *barrier_context;
} opscope_share;

/* opscope_matmul for a CPU host whose threads are running already. Each makes this call with its
 * own index and the same arguments, of which `parallel_for` is not used. Y is whole, and the
 * workspace free, once all have returned. A call that fails does so on all, before any barrier.
 *
 * With a barrier, the threads share one workspace and balance their work. With none, the shares are
 * equal and independent, and may run at any time on any thread. But each then needs a workspace of
 * its own, and packs all of X again, which is cheaper than a barrier only for a few tokens. */
OPSCOPE_API opscope_status opscope_matmul_share(const opscope_op *op, const opscope_args *args,
                                                const opscope_share *share);

/* A thread pool for callers that have none: pass opscope_pool_run as `parallel_for` and the pool
 * as `parallel_context`. `threads` counts the caller, and 0 means one per usable CPU. A caller
 * that finds the pool busy does its own work alone. So does the child of a fork, which inherits a
 * pool without its threads; it may destroy that pool, and create another. */
OPSCOPE_API opscope_status opscope_pool_create(uint32_t threads, opscope_pool **pool);
OPSCOPE_API void opscope_pool_run(void *pool, size_t count, opscope_task *task, void *argument);
OPSCOPE_API void opscope_pool_destroy(opscope_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
