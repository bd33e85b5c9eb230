/* Files of tensors. The kind of file is told by its content, never by its name. */
#ifndef WEIGHTS_FILES_TENSOR_FILE_H
#define WEIGHTS_FILES_TENSOR_FILE_H

#include "base/files.h"
#include "weights/files/elements.h"
#include "weights/matrix.h"

enum { LARGEST_RANK = 32 };

typedef struct {
    char *name;
    char type_name[32]; /* as the file spells it */
    element_type type;
    size_t rank, shape[LARGEST_RANK];
    bool column_major;
    const uint8_t *bytes; /* checked to lie within the file, if the type is supported */
} stored_tensor;

typedef struct {
    mapped_file map;
    bool has_names; /* otherwise its one tensor is named by the file's stem */
    size_t count;
    stored_tensor *tensors;
} tensor_file;

/* What the user says of a file that may have no header. No rows means that nothing was said. */
typedef struct {
    size_t rows, cols;
    const char *type_name; /* NULL for f32 */
} raw_layout;

status tensor_file_open(const char *name, const raw_layout *raw, tensor_file *out);
void tensor_file_close(tensor_file *file);

/* Reads a tensor as rows of its last dimension. Row-major f32 is borrowed from the mapping. */
status tensor_load(const stored_tensor *tensor, bool transpose, matrix *out);

/* Appends a shape as "2 x 3". */
void tensor_describe_shape(const stored_tensor *tensor, buffer *out);

/* For the readers. */
status tensor_file_add(tensor_file *file, const char *name, const stored_tensor *tensor);
size_t tensor_byte_count(const stored_tensor *tensor); /* SIZE_MAX on overflow */

#endif
