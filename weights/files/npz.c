/* Reads the arrays of an .npz. */
#include "weights/files/npz.h"

#include <string.h>

#include "weights/files/npy.h"

static size_t length_less_extension(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ".npy") == 0 ? (size_t)(dot - name) : strlen(name);
}

/* Of an array whose type is not supported, only the header is read. */
static status_t read_array(zip_archive_t *archive, size_t index, const mapped_file_t *head,
                           const char *name, tensor_file_t *file) {
    stored_tensor_t tensor;
    TRY(npy_read_header(head, &tensor));
    const size_t header_size = (size_t)(tensor.bytes - head->bytes);
    tensor.bytes = NULL;
    if (tensor.type.kind == DTYPE_UNSUPPORTED)
        return tensor_file_add(file, name, &tensor);
    if (tensor_byte_count(&tensor) != zip_member_size(archive, index) - header_size)
        return FAIL(
            BAD_INPUT,
            "it does not hold the %zu bytes that its .npy header declares; save the archive again",
            tensor_byte_count(&tensor));
    mapped_file_t whole;
    TRY(zip_member_bytes(archive, index, file, &whole));
    return npy_read(&whole, name, file);
}

static status_t read_member(zip_archive_t *archive, size_t index, tensor_file_t *file) {
    const char *name = zip_member_name(archive, index);
    const size_t length = length_less_extension(name);
    mapped_file_t head;
    TRY(zip_member_head(archive, index, &head));
    if (!npy_matches(&head) && name[length])
        return FAIL(BAD_INPUT, "it is not a .npy file; save the archive again");
    if (!npy_matches(&head))
        return tensor_file_add(file, name, &(stored_tensor_t){.type_name = "'not an array'"});
    AUTO_FREE char *stem = strndup(name, length);
    return stem ? read_array(archive, index, &head, stem, file)
                : FAIL(SYSTEM_ERROR, "out of memory");
}

/* Some of the arrays that make up a sparse matrix are matrices themselves. */
static status_t refuse_sparse(const tensor_file_t *file) {
    const stored_tensor_t *layout = tensor_file_find(file, "format");
    const bool has_layout = (layout && layout->type.kind == DTYPE_UNSUPPORTED) ||
                            tensor_file_find(file, "indptr") || tensor_file_find(file, "coords");
    if (has_layout && tensor_file_find(file, "shape") && tensor_file_find(file, "data"))
        return FAIL(BAD_INPUT, "this is a SciPy sparse matrix; save it dense, with "
                               "numpy.save(NAME, scipy.sparse.load_npz(PATH).toarray())");
    return OK;
}

status_t npz_read(zip_archive_t *archive, tensor_file_t *file) {
    file->has_names = true;
    for (size_t i = 0; i < archive->count; i++)
        TRY(with_context(zip_member_name(archive, i), read_member(archive, i, file)));
    return refuse_sparse(file);
}
