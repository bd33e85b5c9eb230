/* Selects and loads weight matrices. */
#include "weights/files/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "base/log.h"

/* A name with brackets in it is matched as written too. */
static bool matches(const char *glob, const char *name) {
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

static bool matches_any(const text_list *globs, const char *name) {
    for (size_t i = 0; i < globs->count; i++)
        if (matches(globs->items[i], name))
            return true;
    return false;
}

static status require_matrix(const stored_tensor *tensor) {
    SCOPED(buffer_free) buffer shape = {0};
    tensor_describe_shape(tensor, &shape);
    if (tensor->type.kind == ELEMENT_UNSUPPORTED)
        return FAIL(BAD_INPUT, "elements of type %s are not supported; convert them to float32",
                    tensor->type_name);
    if (tensor->rank != 2)
        return FAIL(BAD_INPUT,
                    "its shape is %s, which is not a matrix; reshape it to two dimensions",
                    buffer_text(&shape));
    if (tensor_byte_count(tensor) == 0)
        return FAIL(BAD_INPUT, "the matrix is empty (%s); it needs a row and a column at least",
                    buffer_text(&shape));
    return OK;
}

static bool is_float_matrix(const stored_tensor *tensor) {
    return tensor->rank == 2 &&
           (tensor->type.kind == ELEMENT_FLOAT || tensor->type.kind == ELEMENT_BFLOAT);
}

/* Each glob must find a matrix: a typing error should not pass for an empty wish. */
static status check_glob(const tensor_file *file, const char *glob) {
    status outcome = FAIL(BAD_INPUT, "no tensor matches '%s'; the first of its %zu is called '%s'",
                          glob, file->count, file->tensors[0].name);
    for (size_t i = 0; i < file->count && outcome != OK; i++)
        if (matches(glob, file->tensors[i].name))
            outcome = about(file->tensors[i].name, require_matrix(&file->tensors[i]));
    return outcome;
}

static status select_tensors(const weights_request *request, selection *out) {
    const tensor_file *file = &out->file;
    if (file->count == 0)
        return FAIL(BAD_INPUT, "it holds no tensors; export it again");
    if (file->count == 1)
        TRY(require_matrix(&file->tensors[0]));
    for (size_t i = 0; i < request->names.count; i++)
        TRY(check_glob(file, request->names.items[i]));
    bool has_floats = false;
    for (size_t i = 0; i < file->count; i++)
        has_floats |= is_float_matrix(&file->tensors[i]);

    TRY(ALLOCATE(out->tensors, file->count));
    for (size_t i = 0; i < file->count; i++) {
        const stored_tensor *tensor = &file->tensors[i];
        const bool is_named = matches_any(&request->names, tensor->name);
        if ((request->names.count && !is_named) || matches_any(&request->excluded, tensor->name))
            continue;
        if (require_matrix(tensor) != OK)
            (tensor->rank == 2 ? log_warning : log_detail)("skipped %s: %s", tensor->name,
                                                           failure_message());
        else if (has_floats && !is_named && !is_float_matrix(tensor))
            log_warning("skipped %s: %s beside float weights is taken for indices or packed codes; "
                        "select it with --name if it is weights",
                        tensor->name, tensor->type_name);
        else
            out->tensors[out->count++] = tensor;
    }
    if (out->count == 0)
        return FAIL(BAD_INPUT,
                    "no matrix is selected among its %zu tensors; weights must have two "
                    "dimensions and pass --name and --exclude",
                    file->count);
    return OK;
}

status selection_open(const weights_request *request, selection *out) {
    *out = (selection){.transpose = request->transpose};
    TRY(tensor_file_open(request->path, &request->raw, &out->file));
    return about(request->path, select_tensors(request, out));
}

void selection_close(selection *subject) {
    tensor_file_close(&subject->file);
    free((void *)subject->tensors);
    *subject = (selection){0};
}

status selection_load(const selection *subject, size_t index, matrix *out) {
    TRY(tensor_load(subject->tensors[index], subject->transpose, out));
    return matrix_require_finite(out);
}
