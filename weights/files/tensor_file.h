/* Files of tensors. The kind of file is told by its content, never by its name. A model in several
 * shards or parts, or in a folder, opens as one file. */
#ifndef WEIGHTS_FILES_TENSOR_FILE_H
#define WEIGHTS_FILES_TENSOR_FILE_H

#include "base/digest.h"
#include "base/files.h"
#include "base/json.h"
#include "weights/files/dtype.h"
#include "weights/files/weight_uses.h"
#include "weights/formats/ggml_blocks.h"
#include "weights/matrix.h"

typedef struct {
    char *name;
    char type_name[32]; /* as the file spells it */
    dtype_t type;
    /* Or NULL. With blocks, `type` holds only a byte order. Their sizes are 0 if nothing here reads
     * them. */
    const ggml_type_t *blocks;
    size_t rank, shape[MAX_TENSOR_RANK];
    bool column_major;
    /* Checked to lie within the file. There may be none if the type is not supported. */
    const uint8_t *bytes;
    size_t size;
} stored_tensor_t;

/* The nameless file that scratch.h is filling. There is none while `bytes` is NULL. */
typedef struct {
    const char *place;
    int descriptor;
    const uint8_t *bytes;
    size_t used, capacity;
    size_t total; /* that has been reserved, in earlier files too */
} scratch_t;

typedef struct {
    size_t map_count;
    mapped_file_t *maps;
    size_t mapped_bytes; /* of the files that it was read from */
    scratch_t scratch;
    bool has_names; /* otherwise its one tensor is named by the file's stem */
    size_t count;
    stored_tensor_t *tensors; /* in natural order from safetensors and PyTorch, else the file's */
    json_t *index_by_name;    /* of each name among the tensors */
    /* A model's config.json, an adapter's adapter_config.json, and the model's quantization_config
     * joined with its quantize_config.json. Each is an object or NULL. */
    json_t *config, *adapter_config, *quantization;
    char *config_error; /* why a config beside the file was left unread, or NULL */
    /* The header's __metadata__, or GGUF's keys less the tokenizer's; an object or NULL. Of GGUF's
     * arrays only strings are kept, and any other array is `true`. */
    json_t *metadata;
    bool is_gguf;
    weight_uses_t uses;
} tensor_file_t;

/* What the user says of a file that may have no header. No rows means that nothing was said. */
typedef struct {
    size_t rows, cols;
    const char *type_name; /* NULL for f32 */
} raw_layout_t;

/* Reads the file at the path `name`, which is already mapped. */
typedef status_t model_reader_t(const mapped_file_t *map, const char *name, tensor_file_t *file);

/* The first refuses ONNX, so that a program that reads only activations needs no protobuf-c. */
status_t tensor_file_open(const char *name, const raw_layout_t *raw, tensor_file_t *out);
status_t tensor_file_open_model(const char *name, const raw_layout_t *raw,
                                model_reader_t *read_onnx, tensor_file_t *out);
void tensor_file_close(tensor_file_t *file);

/* NULL if there is none of that name. */
const stored_tensor_t *tensor_file_find(const tensor_file_t *file, const char *name);

/* Covers every tensor's name, type, shape and bytes. */
digest_t tensor_file_digest(const tensor_file_t *file);
/* Adds one tensor's type, shape and bytes. */
digest_t digest_with_tensor(digest_t before, const stored_tensor_t *tensor);

/* Both are SIZE_MAX on overflow. */
size_t tensor_element_count(const stored_tensor_t *tensor);
size_t tensor_byte_count(const stored_tensor_t *tensor);

/* Appends a shape as "2 x 3". */
void tensor_describe_shape(const stored_tensor_t *tensor, buffer_t *out);

/* For the readers. A mapping lasts until the file is closed, and no name can be added twice. */
status_t tensor_file_map(tensor_file_t *file, const char *name, mapped_file_t *map);
status_t tensor_file_adopt_map(tensor_file_t *file,
                               mapped_file_t map); /* takes it over, even on failure */
status_t tensor_file_add(tensor_file_t *file, const char *name, const stored_tensor_t *tensor);
void tensor_file_sort(tensor_file_t *file); /* by name, with 2 before 10 */

/* Adding checks both. A reader asks first if it would otherwise go through that many, or put that
 * name in a message. */
status_t require_tensor_count_within_limit(size_t count);
status_t require_name_within_limit(const char *name, size_t length);
status_t require_rank_within_limit(size_t rank);

/* Adds `size` to the bytes that `stored_size` bytes of files stand for, which are limited. */
status_t count_expansion(size_t *total, size_t size, size_t stored_size);

#endif
