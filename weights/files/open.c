/* Tells what kind of file this is, and hands it to its reader. */
#include <string.h>
#include <sys/stat.h>

#include "weights/files/configs.h"
#include "weights/files/gguf.h"
#include "weights/files/model_folder.h"
#include "weights/files/npy.h"
#include "weights/files/npz.h"
#include "weights/files/other_kinds.h"
#include "weights/files/raw.h"
#include "weights/files/safetensors.h"
#include "weights/files/shards.h"
#include "weights/files/torch.h"

typedef struct {
    const char *name;
    const raw_layout_t *raw;
    model_reader_t *read_onnx;
    bool is_from_folder;
} source_t;

/* A protocol buffer whose first field is a small version number, and whose second is another of a
 * model's. */
static bool onnx_matches(const mapped_file_t *map) {
    static const uint8_t second_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42, 0x72};
    return map->size > 3 && map->bytes[0] == 0x08 && map->bytes[1] > 0 && map->bytes[1] < 64 &&
           memchr(second_tags, map->bytes[2], sizeof second_tags);
}

static status_t refuse_onnx(const mapped_file_t *map, const char *name, tensor_file_t *file) {
    (void)map, (void)name, (void)file;
    return FAIL(BAD_INPUT, "this is an ONNX model, which holds no inputs; save those as .npy");
}

/* Links are not followed: in Hugging Face's cache a file's neighbours are those of its link. */
static status_t finish_checkpoint(const source_t *source, tensor_file_t *file) {
    path_t folder;
    path_folder(source->name, &folder);
    tensor_file_sort(file);
    return file->has_names ? configs_read(folder.text, source->is_from_folder, file) : OK;
}

static status_t read_archive(const source_t *source, const mapped_file_t *map, const char *stem,
                             tensor_file_t *file) {
    SCOPED(zip_archive_close) zip_archive_t archive = {0};
    TRY(zip_archive_open(map, &archive));
    TRY(refuse_other_archives(&archive));
    if (!torch_matches(&archive))
        return npz_read(&archive, file);
    TRY(torch_read(&archive, stem, file));
    return finish_checkpoint(source, file);
}

static status_t read_by_content(const source_t *source, const mapped_file_t *map,
                                tensor_file_t *file) {
    const raw_layout_t *raw = source->raw;
    path_t stem, folder;
    path_stem(source->name, &stem);
    path_folder(source->name, &folder);
    if (raw->rows && raw_matches(map, raw))
        return raw_read(map, stem.text, raw, file);
    if (npy_matches(map))
        return npy_read(map, stem.text, file);
    if (gguf_matches(map))
        return gguf_read(map, source->name, file);
    if (zip_matches(map))
        return read_archive(source, map, stem.text, file);
    if (bin_matches(map))
        return bin_read(map, stem.text, file);
    if (safetensors_matches(map) || shard_index_matches(map)) {
        TRY(safetensors_matches(map) ? safetensors_read(map, file)
                                     : shards_read(map, folder.text, file));
        return finish_checkpoint(source, file);
    }
    if (onnx_matches(map) && !raw->rows)
        return source->read_onnx(map, source->name, file);
    TRY(refuse_other_kinds(map));
    return raw->rows ? raw_read(map, stem.text, raw, file) : bin_read(map, stem.text, file);
}

/* A file with a header must not contradict the shape that was given. */
static status_t check_given_shape(const raw_layout_t *raw, const tensor_file_t *file) {
    for (size_t i = 0; raw->rows && i < file->count; i++) {
        const stored_tensor_t *tensor = &file->tensors[i];
        if (tensor->rank != 2 || tensor->shape[0] != raw->rows || tensor->shape[1] != raw->cols)
            return FAIL(BAD_INPUT,
                        "its header gives another shape than %zu x %zu; leave the shape out",
                        raw->rows, raw->cols);
    }
    return OK;
}

status_t tensor_file_open_model(const char *name, const raw_layout_t *raw,
                                model_reader_t *read_onnx, tensor_file_t *out) {
    *out = (tensor_file_t){0};
    static const raw_layout_t no_layout;
    if (!raw)
        raw = &no_layout;
    struct stat info;
    path_t chosen;
    const bool is_folder = stat(name, &info) == 0 && S_ISDIR(info.st_mode);
    if (is_folder) {
        TRY(with_context(name, model_folder_find_file(name, &chosen)));
        name = chosen.text;
    }
    mapped_file_t map;
    TRY(tensor_file_map(out, name, &map));
    TRY(with_context(name,
                     read_by_content(&(source_t){name, raw, read_onnx, is_folder}, &map, out)));
    return with_context(name, check_given_shape(raw, out));
}

status_t tensor_file_open(const char *name, const raw_layout_t *raw, tensor_file_t *out) {
    return tensor_file_open_model(name, raw, refuse_onnx, out);
}
