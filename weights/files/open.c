/* Tells what kind of file this is, and hands it to its reader. */
#include <string.h>
#include <sys/stat.h>

#include "weights/files/configs.h"
#include "weights/files/gguf.h"
#include "weights/files/model_folder.h"
#include "weights/files/npy.h"
#include "weights/files/npz.h"
#include "weights/files/raw.h"
#include "weights/files/safetensors.h"

static bool begins_with(const mapped_file_t *map, const char *magic) {
    return map->size >= strlen(magic) && memcmp(map->bytes, magic, strlen(magic)) == 0;
}

/* A .bin of 640 rows begins as a pickle does, but its third byte is 0, which is no opcode. */
static bool is_pickle(const mapped_file_t *map) {
    if (begins_with(map, "PK\3\4"))
        return memmem(map->bytes, min_size(map->size, 1024), "data.pkl", 8) != NULL;
    return map->size > 2 && map->bytes[0] == 0x80 && map->bytes[1] >= 2 && map->bytes[1] <= 5 &&
           map->bytes[2] >= '(';
}

static bool is_text(const mapped_file_t *map) {
    for (size_t i = 0; i < min_size(map->size, 64); i++)
        if (map->bytes[i] < ' ' && !(map->bytes[i] && strchr("\t\r\n", map->bytes[i])))
            return false;
    return true;
}

/* Names the files that people pass by mistake. */
static status_t refuse_non_tensor_files(const mapped_file_t *map) {
    if (map->size == 0)
        return FAIL(BAD_INPUT, "the file is empty; export or download it again");
    if (begins_with(map, "version https://git-lfs"))
        return FAIL(BAD_INPUT, "this is a Git LFS pointer, not the weights; run 'git lfs pull'");
    if (is_pickle(map))
        return FAIL(BAD_INPUT, "this is a PyTorch or Python pickle, which cannot be read safely; "
                               "save the tensors as safetensors or .npy");
    if (begins_with(map, "\xff\xfe{") ||
        (begins_with(map, "\xfe\xff") && map->size > 3 && map->bytes[3] == '{'))
        return FAIL(BAD_INPUT, "this is JSON in UTF-16; save it as UTF-8");
    if (is_text(map))
        return FAIL(BAD_INPUT,
                    "this looks like text, not a tensor; give a model's folder, a safetensors, "
                    "GGUF, .npy, .npz or .bin file, or --shape for raw values");
    if (safetensors_header_too_long(map))
        return FAIL(BAD_INPUT, "its safetensors header is corrupt, or past the limit of %d bytes",
                    MAX_HEADER_BYTES);
    return OK;
}

/* Links are not followed: in Hugging Face's cache a file's neighbours are those of its link. */
static status_t folder_of(const char *name, path_t *folder) {
    const char *slash = strrchr(name, '/');
    return slash ? path_printf(folder, "%.*s", (int)(slash - name), name)
                 : path_printf(folder, ".");
}

static status_t read_safetensors(const char *name, const mapped_file_t *map, bool is_from_folder,
                                 tensor_file_t *file) {
    path_t folder;
    TRY(folder_of(name, &folder));
    TRY(safetensors_matches(map) ? safetensors_read(map, file)
                                 : safetensors_read_shards(map, folder.text, file));
    tensor_file_sort(file);
    return configs_read(folder.text, is_from_folder, file);
}

static status_t read_by_content(const char *name, const mapped_file_t *map, const raw_layout_t *raw,
                                bool is_from_folder, tensor_file_t *file) {
    path_t stem;
    path_stem(name, &stem);
    if (raw->rows && raw_matches(map, raw))
        return raw_read(map, stem.text, raw, file);
    if (npy_matches(map))
        return npy_read(map, stem.text, file);
    if (gguf_matches(map))
        return gguf_read(map, name, file);
    if (npz_matches(map) && !is_pickle(map))
        return npz_read(map, file);
    if (bin_matches(map))
        return bin_read(map, stem.text, file);
    if (safetensors_matches(map) || safetensors_index_matches(map))
        return read_safetensors(name, map, is_from_folder, file);
    TRY(refuse_non_tensor_files(map));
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

status_t tensor_file_open(const char *name, const raw_layout_t *raw, tensor_file_t *out) {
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
    TRY(with_context(name, read_by_content(name, &map, raw, is_folder, out)));
    return with_context(name, check_given_shape(raw, out));
}
