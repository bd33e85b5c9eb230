/* Reads the shards that an index lists. */
#include "weights/files/shards.h"

#include <string.h>

#include "weights/files/configs.h"
#include "weights/files/model_folder.h"
#include "weights/files/other_kinds.h"
#include "weights/files/safetensors.h"
#include "weights/files/torch.h"

bool shard_index_matches(const mapped_file_t *map) {
    static const char key[] = "\"weight_map\"";
    const size_t head = min_size(map->size, 1 << 16);
    return head && !memchr(map->bytes, 0, head) && memmem(map->bytes, head, key, sizeof key - 1);
}

static status_t read_by_content(const mapped_file_t *map, tensor_file_t *file) {
    if (safetensors_matches(map))
        return safetensors_read(map, file);
    if (!zip_matches(map)) {
        TRY(refuse_other_kinds(map));
        return FAIL(BAD_INPUT, "it is not safetensors or a PyTorch checkpoint; download it again");
    }
    SCOPED(zip_archive_close) zip_archive_t archive = {0};
    TRY(zip_archive_open(map, &archive));
    return torch_read(&archive, "", file);
}

static status_t read_shard(const char *folder, const char *shard, tensor_file_t *file) {
    path_t name;
    mapped_file_t map;
    TRY(path_printf(&name, "%s/%s", folder, shard));
    if (!stays_within_folder(shard))
        return FAIL(BAD_INPUT, "its shard '%s' is not within the model's folder; mend the index",
                    shard);
    TRY(with_context("a shard is missing", tensor_file_map(file, name.text, &map)));
    return with_context(shard, read_by_content(&map, file));
}

/* Tensors that a shard holds and the index leaves out are kept, as transformers keeps them. */
status_t shards_read(const mapped_file_t *index, const char *folder, tensor_file_t *file) {
    json_auto_t *content = NULL, *ranges = json_object(); /* of each shard among the tensors */
    TRY(config_parse(index, JSON_REJECT_DUPLICATES, &content));
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(content, "weight_map"), name, value) {
        const char *shard = json_is_string(value) ? json_string_value(value) : "";
        json_int_t first = (json_int_t)file->count, last;
        if (json_unpack(ranges, "{s:[II]}", shard, &first, &last) != 0) {
            TRY(read_shard(folder, shard, file));
            last = (json_int_t)file->count;
            if (json_object_set_new(ranges, shard, json_pack("[II]", first, last)) != 0)
                return FAIL(SYSTEM_ERROR, "out of memory");
        }
        const stored_tensor_t *tensor = tensor_file_find(file, name);
        if (!tensor || tensor < file->tensors + first || tensor >= file->tensors + last)
            return FAIL(BAD_INPUT,
                        "the index puts '%s' in %s, which does not hold it; download both again",
                        name, shard);
    }
    return OK;
}
