/* The table that a kernel library exports. Generated code fills it in; programs need only
 * opscope.h.
 *
 * In the names of fields, a row is a token (a row of X and Y, along M) and a column is an output
 * channel (along N).
 *
 * These structs are append-only, and so are those that kernels are called with. A release that adds
 * a field raises OPSCOPE_TABLE_VERSION, and reads the field only where a step has a flag that older
 * tables never set. Plans and steps are reached through pointers so that their sizes can change. */
#ifndef OPSCOPE_TABLE_H
#define OPSCOPE_TABLE_H

#include <stdint.h>

#define OPSCOPE_TABLE_VERSION 4
#define OPSCOPE_OLDEST_TABLE_VERSION 3

/* Bits of opscope_plan.features on the CPU. */
#define OPSCOPE_CPU_AVX2 1u /* with FMA and F16C */
#define OPSCOPE_CPU_AVX_VNNI 2u
#define OPSCOPE_CPU_AVX512 4u /* F, BW, DQ, VL and VNNI */
#define OPSCOPE_CPU_DOTPROD 8u
#define OPSCOPE_CPU_I8MM 16u
#define OPSCOPE_CPU_AVX512_BF16 128u /* with VBMI and GFNI */
/* Every CPU has one of these. Tables leave them out, since the linker checks the CPU family. */
#define OPSCOPE_CPU_X86_64 32u
#define OPSCOPE_CPU_AARCH64 64u

/* On CUDA, opscope_plan.features is 86 for sm_86 or later. This bit, as in sm_90a, means that very
 * architecture and no later one. */
#define OPSCOPE_CUDA_EXACT_SM 0x10000u

/* What every kernel's argument begins with. Strides count elements. */
struct opscope_launch {
    const void *weights;
    const void *input;
    void *output;
    const float *addend; /* m x N, added to the output; may be null */
    const float *bias;   /* may be null */
    int64_t m, input_stride, output_stride;
    int64_t accumulate;
};

/* What the size of a CPU's packed matrix depends on, besides N and K. */
typedef struct {
    uint64_t block_k, block_bytes;               /* of one panel's codes */
    uint64_t readable_k;                         /* the last panel reads on to a multiple */
    uint64_t group_k, scale_bytes, offset_bytes; /* a group_k of 0 is all of K */
    uint64_t super_block_k;                      /* 0 unless scales have two levels */
    uint64_t shared_table_bytes, panel_table_bytes;
    uint64_t gather_index_bytes, column_scale_bytes; /* for each k */
} opscope_panel_format;

/* One such matrix: its counts, and the offset of each of its sections. */
struct opscope_shape {
    uint64_t n, k;
    uint64_t panels, blocks, groups, super_blocks; /* padding included */
    uint64_t tables_at, gather_indices_at, column_scales_at, scales_at, offsets_at;
    uint64_t super_scales_at, super_offsets_at, codes_at;
    uint64_t size;
};

struct opscope_cpu_launch {
    struct opscope_launch call;
    const uint32_t *input_rows, *output_rows; /* each token's row; null if it is the token's own */
    struct opscope_shape shape;               /* in an open plan */
};

/* Runs tasks first to last - 1 of a step's grid. `launch` begins an opscope_cpu_launch. */
typedef void opscope_cpu_kernel(const struct opscope_launch *launch, int64_t first, int64_t last);

enum { OPSCOPE_CONSTANT_COUNT = 6 };

/* The first parameter of a CUDA kernel, whose grid has one dimension. The addresses are the
 * device's. */
struct opscope_cuda_launch {
    struct opscope_launch call;
    uint64_t constants[OPSCOPE_CONSTANT_COUNT]; /* the step's */
    uint64_t band_m_tiles; /* so many tiles along M meet all of N before the next do */
    /* With OPSCOPE_STEP_PERSISTENT. */
    void *partial_sums;   /* bytes_per_block of workspace for each block */
    uint64_t counter_tag; /* what no workspace holds by chance; its low byte is zero */
    uint64_t streamed_tiles;
};

/* The indices of a Vulkan step's constants: COLS is K, ROWS is N and SPLITS is split-K. Its weights
 * are a header, then strips of 16 output channels, of which each task reads its own few or none.
 * Its strides in the workspace count bytes. */
enum {
    OPSCOPE_VULKAN_COLS,
    OPSCOPE_VULKAN_ROWS,
    OPSCOPE_VULKAN_SPLITS, /* workgroups that share a task, if it reads strips */
    OPSCOPE_VULKAN_HEADER_BYTES,
    OPSCOPE_VULKAN_STRIP_BYTES,
    OPSCOPE_VULKAN_TASK_STRIPS
};

/* Code that a GPU's driver loads. */
typedef struct {
    const void *binary; /* a cubin, or SPIR-V */
    uint64_t binary_size;
    const char *text;        /* PTX, for the devices that the cubin does not fit */
    uint64_t driver_version; /* the oldest that takes the text; 13000 for CUDA 13.0 */
} opscope_module;

enum { OPSCOPE_NO_BUFFER = 0, OPSCOPE_X = 1, OPSCOPE_Y = 2, OPSCOPE_WORKSPACE = 3 };

/* A workspace slice begins at byte offset_per_row * (m rounded up to the plan's row_multiple), and
 * its tokens are `stride` elements apart. X and Y take their strides from the caller. */
typedef struct {
    uint64_t buffer, offset_per_row, stride;
} opscope_slice;

/* Bits of opscope_step.flags. A step that REALIGNS only copies its input, so that each token begins
 * and ends at a multiple of 16 bytes. A token has constants[0] elements. If the input is already
 * so, the step is skipped, and the next one reads the input in place of the copy. */
#define OPSCOPE_STEP_REALIGNS 1u
/* On Vulkan: workgroups must be whole subgroups, and so at least one; block_threads counts those.
 */
#define OPSCOPE_STEP_FILLS_SUBGROUPS 2u
#define OPSCOPE_STEP_COUNTS_SUBGROUPS 4u
/* On the CPU: the kernel heeds input_rows and output_rows. */
#define OPSCOPE_STEP_INDEXES_ROWS 8u
/* The step is of an open plan, which serves any shape. Whatever depends on the shape is zero here,
 * and is worked out from the plan's `parts` when it is bound. */
#define OPSCOPE_STEP_OPEN 16u
/* On CUDA, a task is one block, unless the step is PERSISTENT. Its tasks are then tiles of Y, which
 * the blocks share out by the step's `stream_k`. */
#define OPSCOPE_STEP_PERSISTENT 32u
/* The kernel's further parameters are a tensor map of its input for each of the step's `boxes`. */
#define OPSCOPE_STEP_MAPS_INPUT 64u
/* The kernel reads only weights until griddepcontrol.wait, so it may start before the previous one
 * in its stream ends. */
#define OPSCOPE_STEP_WAITS_FOR_INPUT 128u

typedef struct {
    uint64_t k_tiles;    /* a tile may be cut between any two */
    uint64_t max_splits; /* how many blocks should share a tile, if the device has room */
    uint64_t blocks_per_multiprocessor, bytes_per_block;
} opscope_stream_k;

/* A matrix of `matrix_bytes` from each token of the input, of which one copy takes `box_bytes` of
 * rows_per_task tokens. A box of 128 bytes is swizzled, and one of 0 is not used. */
typedef struct {
    uint64_t first_byte, matrix_bytes, box_bytes;
} opscope_box;

enum { OPSCOPE_BOX_COUNT = 2 };

/* One launch, of ceil(m / rows_per_task) * column_tasks independent tasks. The step that writes Y
 * also gets the caller's bias and accumulate flag. */
typedef struct {
    opscope_cpu_kernel *cpu_kernel;
    uint64_t weights_offset;
    opscope_slice input, output, addend;
    uint64_t rows_per_task, column_tasks;
    uint64_t work_per_row; /* in multiply-adds; decides how many threads are worth waking */
    uint64_t flags;
    uint64_t block_threads, shared_bytes;       /* on a GPU; the shared memory is all dynamic */
    uint64_t constants[OPSCOPE_CONSTANT_COUNT]; /* the shape, for kernels that serve any */
    const opscope_module *module;               /* on a GPU, in place of cpu_kernel */
    const char *entry;                          /* the kernel's name in it */
    /* Lets a simulator run a subset of the tiles. With T = ceil(m / rows_per_task), and m up to
     * 2048, task i contributes only to tile number i / T / tile_splits along N; or to all, if
     * tile_columns is 0. Otherwise tile_columns, the tile's N, is a power of two. */
    uint64_t tile_columns, tile_splits;
    opscope_stream_k stream_k;
    opscope_box boxes[OPSCOPE_BOX_COUNT];
    uint64_t input_element_bytes; /* with OPSCOPE_STEP_MAPS_INPUT */
} opscope_step;

/* N and K of the weights, and the rank or the number of outlier columns. */
enum { OPSCOPE_N = 1, OPSCOPE_K, OPSCOPE_INNER, OPSCOPE_DIMENSIONS };

/* One matrix of a format that has one or two. It takes two steps on the CPU: one packs its input,
 * and the next multiplies. */
typedef struct {
    opscope_panel_format format;
    uint64_t n, k;                   /* which dimensions they are, such as OPSCOPE_N */
    uint64_t tile_n;                 /* the output channels of a task */
    uint64_t span_k, packed_x_bytes; /* its input is packed in spans, of so many bytes a token */
    uint64_t work_per_product;
} opscope_part;

/* The launches that compute one product. Any plan is right for every m; of those with one
 * signature and architecture, the first whose largest_m is not exceeded is the fastest. */
typedef struct {
    /* The weights it serves, as in "panels2 int4-g32 64x128 int8": layout, storage, N x K and
     * activations. An open plan has a * for each dimension. */
    const char *signature;
    const char *arch;
    const char *name;
    uint32_t target, io_type;
    uint64_t features; /* what the device must have */
    uint64_t largest_m;
    uint64_t row_multiple, workspace_per_row;
    uint64_t step_count;
    const opscope_step *const *steps;
    uint64_t weight_bytes;     /* of a tensor with that signature */
    const opscope_part *parts; /* with OPSCOPE_STEP_OPEN, one for each two steps */
} opscope_plan;

/* The plans of one signature, architecture and I/O type stand together, by rising largest_m. Better
 * architectures come first. */
struct opscope_kernel_table {
    uint32_t version;
    uint32_t plan_count;
    const opscope_plan *const *plans;
};

#endif
