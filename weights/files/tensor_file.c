/* Tells what kind of file this is, and loads matrices from it. */
#include "weights/files/tensor_file.h"

#include <stdio.h>
#include <string.h>

#include "weights/files/npy.h"
#include "weights/files/raw.h"
#include "weights/files/safetensors.h"

status tensor_file_add(tensor_file *file, const char *name, const stored_tensor *tensor) {
    if (!file->places)
        file->places = json_object();
    if (json_object_set_new_nocheck(file->places, name, json_integer((json_int_t)file->count)) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    TRY(GROW(file->tensors, file->count));
    stored_tensor *added = &file->tensors[file->count++];
    *added = *tensor;
    if (tensor->type.kind != ELEMENT_UNSUPPORTED)
        added->size = tensor_byte_count(tensor);
    added->name = strdup(name);
    return added->name ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

const stored_tensor *tensor_file_find(const tensor_file *file, const char *name) {
    const json_t *place = json_object_get(file->places, name);
    return place ? &file->tensors[json_integer_value(place)] : NULL;
}

digest digest_with_tensor(digest before, const stored_tensor *tensor) {
    const bool order[] = {tensor->column_major, tensor->type.big_endian};
    before = digest_with(digest_with_text(before, tensor->type_name), order, sizeof order);
    before = digest_with(before, tensor->shape, tensor->rank * sizeof *tensor->shape);
    return digest_with(before, tensor->bytes, tensor->size);
}

digest tensor_file_digest(const tensor_file *file) {
    digest all = {0};
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++)
        all = digest_with_tensor(digest_with_text(all, each->name), each);
    return all;
}

size_t tensor_byte_count(const stored_tensor *tensor) {
    size_t count = tensor->type.size;
    for (size_t i = 0; i < tensor->rank; i++)
        count = saturating_product(count, tensor->shape[i]);
    return count;
}

void tensor_describe_shape(const stored_tensor *tensor, buffer *out) {
    if (tensor->rank == 0)
        buffer_printf(out, "a scalar");
    for (size_t i = 0; i < tensor->rank; i++)
        buffer_printf(out, i ? " x %zu" : "%zu", tensor->shape[i]);
}

static bool begins_with(const mapped_file *map, const char *magic) {
    return map->size >= strlen(magic) && memcmp(map->bytes, magic, strlen(magic)) == 0;
}

/* A .bin of 640 rows begins as a pickle does, but its third byte is 0, which is no opcode. */
static bool is_pickle(const mapped_file *map) {
    if (begins_with(map, "PK\3\4"))
        return memmem(map->bytes, min_size(map->size, 1024), "data.pkl", 8) != NULL;
    return map->size > 2 && map->bytes[0] == 0x80 && map->bytes[1] >= 2 && map->bytes[1] <= 5 &&
           map->bytes[2] >= '(';
}

static bool is_text(const mapped_file *map) {
    for (size_t i = 0; i < min_size(map->size, 64); i++)
        if (map->bytes[i] < ' ' && !(map->bytes[i] && strchr("\t\r\n", map->bytes[i])))
            return false;
    return true;
}

/* Names the files that people pass by mistake. */
static status refuse_known_strangers(const mapped_file *map) {
    if (map->size == 0)
        return FAIL(BAD_INPUT, "the file is empty; export or download it again");
    if (begins_with(map, "version https://git-lfs"))
        return FAIL(BAD_INPUT, "this is a Git LFS pointer, not the weights; run 'git lfs pull'");
    if (is_pickle(map))
        return FAIL(BAD_INPUT, "this is a PyTorch or Python pickle, which cannot be read safely; "
                               "save the tensors as safetensors or .npy");
    if (begins_with(map, "PK\3\4") || begins_with(map, "GGUF"))
        return FAIL(BAD_INPUT, "this is a %s file; save the tensors as safetensors or .npy",
                    begins_with(map, "GGUF") ? "GGUF" : "zip or .npz");
    if (is_text(map))
        return FAIL(BAD_INPUT, "this looks like text, not a tensor; give a .bin, .npy or "
                               "safetensors file, or --shape for raw values");
    return OK;
}

static status read_by_content(const char *stem, const raw_layout *raw, tensor_file *file) {
    if (raw->rows && raw_matches(&file->map, raw))
        return raw_read(file, stem, raw);
    if (npy_matches(&file->map))
        return npy_read(file, stem);
    if (bin_matches(&file->map))
        return bin_read(file, stem);
    if (safetensors_matches(&file->map))
        return safetensors_read(file);
    TRY(refuse_known_strangers(&file->map));
    return raw->rows ? raw_read(file, stem, raw) : bin_read(file, stem);
}

/* A file with a header must not contradict the shape that was given. */
static status check_given_shape(const raw_layout *raw, const tensor_file *file) {
    for (size_t i = 0; raw->rows && i < file->count; i++) {
        const stored_tensor *tensor = &file->tensors[i];
        if (tensor->rank != 2 || tensor->shape[0] != raw->rows || tensor->shape[1] != raw->cols)
            return FAIL(BAD_INPUT,
                        "its header gives another shape than %zu x %zu; leave the shape out",
                        raw->rows, raw->cols);
    }
    return OK;
}

status tensor_file_open(const char *name, const raw_layout *raw, tensor_file *out) {
    *out = (tensor_file){0};
    static const raw_layout unsaid;
    if (!raw)
        raw = &unsaid;
    path stem;
    path_stem(name, &stem);
    TRY(file_map(name, &out->map));
    TRY(about(name, read_by_content(stem.text, raw, out)));
    return about(name, check_given_shape(raw, out));
}

void tensor_file_close(tensor_file *file) {
    for (size_t i = 0; i < file->count; i++)
        free(file->tensors[i].name);
    free(file->tensors);
    json_decref(file->places);
    json_decref(file->config);
    json_decref(file->adapter_config);
    json_decref(file->quantization);
    file_unmap(&file->map);
    *file = (tensor_file){0};
}
