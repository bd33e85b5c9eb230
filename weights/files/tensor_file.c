/* Keeps a file's tensors and the mappings that they lie in. */
#include "weights/files/tensor_file.h"

#include <string.h>
#include <unistd.h>

status_t tensor_file_adopt_map(tensor_file_t *file, mapped_file_t map) {
    const status_t outcome = GROW(file->maps, file->map_count);
    if (outcome == OK)
        file->maps[file->map_count++] = map;
    else
        file_unmap(&map);
    return outcome;
}

status_t tensor_file_map(tensor_file_t *file, const char *name, mapped_file_t *map) {
    TRY(file_map(name, map));
    file->mapped_bytes += map->size;
    return tensor_file_adopt_map(file, *map);
}

status_t require_tensor_count_within_limit(size_t count) {
    return count <= MAX_TENSORS
               ? OK
               : FAIL(BAD_INPUT, "it is corrupt, or past the limit of %d tensors", MAX_TENSORS);
}

status_t require_name_within_limit(const char *name, size_t length) {
    if (length > MAX_TENSOR_NAME_LENGTH)
        return FAIL(BAD_INPUT, "the name '%.40s...' is past the limit of %d bytes; shorten it",
                    name, MAX_TENSOR_NAME_LENGTH);
    return OK;
}

status_t require_rank_within_limit(size_t rank) {
    return rank <= MAX_TENSOR_RANK
               ? OK
               : FAIL(BAD_INPUT, "it is past the limit of %d dimensions", MAX_TENSOR_RANK);
}

status_t count_expansion(size_t *total, size_t size, size_t stored_size) {
    if (size > max_size(stored_size * MAX_EXPANSION_RATIO, EXPANSION_ALWAYS_ALLOWED) - *total)
        return FAIL(BAD_INPUT,
                    "it expands past the limit of %d times its size; save it uncompressed, with "
                    "each tensor's own bytes",
                    MAX_EXPANSION_RATIO);
    *total += size;
    return OK;
}

status_t tensor_file_add(tensor_file_t *file, const char *name, const stored_tensor_t *tensor) {
    TRY(require_tensor_count_within_limit(file->count + 1));
    TRY(require_name_within_limit(name, strlen(name)));
    if (tensor_file_find(file, name))
        return FAIL(BAD_INPUT, "two tensors are called '%s'; export the model again", name);
    if (!file->index_by_name)
        file->index_by_name = json_object();
    if (json_object_set_new_nocheck(file->index_by_name, name,
                                    json_integer((json_int_t)file->count)) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    TRY(GROW(file->tensors, file->count));
    stored_tensor_t *added = &file->tensors[file->count++];
    *added = *tensor;
    if (tensor->type.kind != DTYPE_UNSUPPORTED)
        added->size = tensor_byte_count(tensor);
    added->name = strdup(name);
    return added->name ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static int compare_names(const void *left, const void *right) {
    return strverscmp(((const stored_tensor_t *)left)->name,
                      ((const stored_tensor_t *)right)->name);
}

void tensor_file_sort(tensor_file_t *file) {
    if (file->count)
        qsort(file->tensors, file->count, sizeof *file->tensors, compare_names);
    for (size_t i = 0; i < file->count; i++)
        json_integer_set(json_object_get(file->index_by_name, file->tensors[i].name),
                         (json_int_t)i);
}

const stored_tensor_t *tensor_file_find(const tensor_file_t *file, const char *name) {
    const json_t *index = json_object_get(file->index_by_name, name);
    return index ? &file->tensors[json_integer_value(index)] : NULL;
}

digest_t digest_with_tensor(digest_t before, const stored_tensor_t *tensor) {
    const bool order[] = {tensor->column_major, tensor->type.big_endian};
    before = digest_with(digest_with_text(before, tensor->type_name), order, sizeof order);
    before = digest_with(before, tensor->shape, tensor->rank * sizeof *tensor->shape);
    return digest_with(before, tensor->bytes, tensor->size);
}

digest_t tensor_file_digest(const tensor_file_t *file) {
    digest_t all = {0};
    for (size_t i = 0; i < file->count; i++)
        all = digest_with_tensor(digest_with_text(all, file->tensors[i].name), &file->tensors[i]);
    return all;
}

size_t tensor_element_count(const stored_tensor_t *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->rank; i++)
        count = saturating_product(count, tensor->shape[i]);
    return count;
}

size_t tensor_byte_count(const stored_tensor_t *tensor) {
    return saturating_product(tensor_element_count(tensor), tensor->type.size);
}

void tensor_describe_shape(const stored_tensor_t *tensor, buffer_t *out) {
    if (tensor->rank == 0)
        buffer_printf(out, "a scalar");
    for (size_t i = 0; i < tensor->rank; i++)
        buffer_printf(out, i ? " x %zu" : "%zu", tensor->shape[i]);
}

static void weight_uses_free(weight_uses_t *uses) {
    for (size_t i = 0; i < uses->count; i++) {
        free(uses->items[i].output);
        free(uses->items[i].refusal);
    }
    free(uses->items);
    json_decref(uses->readers);
}

void tensor_file_close(tensor_file_t *file) {
    weight_uses_free(&file->uses);
    if (file->scratch.bytes)
        close(file->scratch.descriptor);
    for (size_t i = 0; i < file->count; i++)
        free(file->tensors[i].name);
    free(file->tensors);
    json_decref(file->index_by_name);
    json_decref(file->config);
    json_decref(file->adapter_config);
    json_decref(file->quantization);
    json_decref(file->metadata);
    free(file->config_error);
    for (size_t i = 0; i < file->map_count; i++)
        file_unmap(&file->maps[i]);
    free(file->maps);
    *file = (tensor_file_t){0};
}
