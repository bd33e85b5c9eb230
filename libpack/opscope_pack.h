/* libopscope-pack quantizes and packs a program's own weights for a kernel library, in memory,
 * with no compiler.
 *
 *     create -> floats or codes, for each tensor -> finish -> opscope_open_memory ... -> destroy
 *
 * It follows opscope.h: nothing prints, aborts or starts a thread, opscope_last_error says why a
 * call failed, and a struct that begins with `size` is zeroed and given its sizeof. A tensor that
 * is refused leaves the packer as it was. One thread at a time may use a packer. */
#ifndef OPSCOPE_PACK_H
#define OPSCOPE_PACK_H

#include <opscope.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct opscope_packer opscope_packer;

typedef struct {
    size_t size;
    opscope_parallel_for
        *parallel_for; /* NULL works on the calling thread; the bytes are the same */
    void *parallel_context;
    const char *arch;  /* count only the plans that an opscope_device with this ... */
    uint64_t io_types; /* ... and these would bind */
} opscope_pack_options;

/* `options` may be NULL. The kernels, and what the options point to, must outlive the packer. */
OPSCOPE_API opscope_status opscope_pack_create(const opscope_kernel_table *kernels,
                                               const opscope_pack_options *options,
                                               opscope_packer **packer);

/* Close the models that use its bytes first. NULL is allowed. */
OPSCOPE_API void opscope_pack_destroy(opscope_packer *packer);

/* The tensor to pack. OPSCOPE_UNSUPPORTED means that the library has no such plan, and the error
 * message lists those that it has for the shape. */
typedef struct {
    size_t size;
    const char *name;  /* for opscope_find; it may be packed once for each target */
    size_t rows, cols; /* N and K */
    opscope_target target;
    const char *format;      /* such as "int4-g32". With floats, NULL takes any of the library's */
    const char *activations; /* such as "float"; NULL takes what opscope-gen would, or the finest */
    /* With floats, the smallest format within this relative error is taken, and the call fails if
     * there is none. It bounds the whole matrix and its typical row and column; the worst may have
     * 3 times as much. 0 means 0.02, which a named format may exceed. */
    double max_error;
} opscope_pack_tensor;

/* How a tensor was packed. The strings last until the packer's next call. */
typedef struct {
    size_t size;
    const char *storage; /* the format with its details, such as "int4-g32,scales=f32" */
    const char *activations;
    size_t weight_bytes;
    double error; /* relative, in the Frobenius norm; 0 for codes */
} opscope_pack_result;

typedef struct {
    size_t size;
    const void *values;
    opscope_type type;
    size_t stride;       /* elements from one stored row to the next; 0 if they are adjacent */
    uint64_t transposed; /* non-zero if they are stored K x N */
} opscope_floats;

/* Quantizes finite floats as opscope-gen does, and to the same bytes. Low rank and two-level scales
 * are never chosen. Nothing that is passed in need outlive the call, and `result` may be NULL. */
OPSCOPE_API opscope_status opscope_pack_floats(opscope_packer *packer,
                                               const opscope_pack_tensor *tensor,
                                               const opscope_floats *floats,
                                               opscope_pack_result *result);

/* Weights that are quantized already. Each is scale * value + offset, where the value is
 *
 *     intB          code - 2^(B-1)
 *     intBz         code - zero point, or with float offsets the code itself
 *     ternary       code - 1
 *     lutB          table[code]
 *     fp8, mx, f16  the float whose bits the code is
 *
 * Arrays are row-major with no gaps. Leave NULL those that the format does not have. G is the
 * number of groups in a row, the last perhaps in part; it is 1 where a row has one scale. */
typedef struct {
    size_t size;
    const void *codes;     /* N x K, a byte each whatever their width; 2 or 4 for f16, bf16, f32 */
    uint64_t signed_codes; /* non-zero for intB or ternary values themselves, as int8_t */
    /* N x G. One for lutB and fp8's -tensor, and one for each 128 x 128 block of -b128. */
    const float *scales;
    const uint8_t *zero_points; /* N x G; a format with z has these, ... */
    const float *offsets;       /* ... or these */
    const float *table;         /* 2^B entries, or that many for each row of lutB-row */
    /* For two levels, as in ggml's K-quants: N x ceil(K / 256) factors of `scales`, and of
     * `offsets` if there are those. */
    const float *outer_scales, *outer_offsets;
    /* For 2:4, where a row has 2 ceil(K / 4) codes: each one's place among its four, in rising
     * pairs. */
    const uint8_t *positions;
    const uint32_t *columns;    /* optional, K: the column of W that each stored column is */
    const float *column_scales; /* optional, K: a factor of each column */
} opscope_codes;

/* Takes the smallest of the library's storages that matches the tensor's `format` and holds every
 * number exactly. Nothing is ever rounded. */
OPSCOPE_API opscope_status opscope_pack_codes(opscope_packer *packer,
                                              const opscope_pack_tensor *tensor,
                                              const opscope_codes *codes,
                                              opscope_pack_result *result);

/* Gives the bytes for opscope_open_memory, which are also those of a weights.opw. They belong to
 * the packer, which takes no more tensors. */
OPSCOPE_API opscope_status opscope_pack_finish(opscope_packer *packer, const void **weights,
                                               size_t *size);

/* For a host that owns its memory. These calls need no packer and no kernels, and any number of
 * threads may make them. They work on the whole of a stack, whose rows are numbered through. Of
 * `options`, which may be NULL, only the threads count. */

/* The storage that holds a ggml type exactly, or NULL. `type` is ggml's name for it in any case,
 * such as "q4_K" or "f16". */
OPSCOPE_API const char *opscope_ggml_storage(const char *type);

/* The bytes that `weights` needs, which are a multiple of 64 for each matrix. */
OPSCOPE_API opscope_status opscope_packed_size(const opscope_matrix *matrix, size_t *size);

/* Fills `weights`, whatever it held, from the blocks of a contiguous ggml tensor. Nothing is
 * rounded. OPSCOPE_UNSUPPORTED means that they hold what the storage cannot, such as a NaN. */
OPSCOPE_API opscope_status opscope_matrix_from_ggml(const opscope_matrix *matrix, const char *type,
                                                    const void *blocks,
                                                    const opscope_pack_options *options);

/* The same from floats, which are quantized, and from codes, which are not. */
OPSCOPE_API opscope_status opscope_matrix_from_floats(const opscope_matrix *matrix,
                                                      const opscope_floats *floats,
                                                      const opscope_pack_options *options);
OPSCOPE_API opscope_status opscope_matrix_from_codes(const opscope_matrix *matrix,
                                                     const opscope_codes *codes,
                                                     const opscope_pack_options *options);

/* Gives ggml's blocks back. They have the values that were packed, if not always the bytes. */
OPSCOPE_API opscope_status opscope_matrix_to_ggml(const opscope_matrix *matrix, const char *type,
                                                  void *blocks,
                                                  const opscope_pack_options *options);

/* Dequantizes `count` rows of W, as for embeddings, into count x K floats. NULL `rows` takes the
 * first `count`. */
OPSCOPE_API opscope_status opscope_matrix_rows(const opscope_matrix *matrix, const uint32_t *rows,
                                               size_t count, float *values);

#ifdef __cplusplus
}
#endif

#endif
