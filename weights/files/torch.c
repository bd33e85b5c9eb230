/* Finds the tensors among a checkpoint's containers. */
#include "weights/files/torch.h"

#include <inttypes.h>
#include <string.h>

#include "weights/files/torch_tensor.h"

#define PICKLE_MEMBER "/data.pkl"
#define ORDERED_DICT "collections.OrderedDict"

/* Values that hold no tensor, and so are passed over: numbers, bytes, shapes and the like. */
static const char *const inert_globals[] = {"_codecs.encode",
                                            "__builtin__.bytes",
                                            "__builtin__.bytearray",
                                            "__builtin__.complex",
                                            "__builtin__.set",
                                            "__builtin__.frozenset",
                                            "builtins.complex",
                                            "collections.Counter",
                                            "numpy.dtype",
                                            "numpy.core.multiarray.scalar",
                                            "numpy._core.multiarray.scalar",
                                            "torch.Size",
                                            "torch.device"};

static bool is_inert(const char *name) {
    for (size_t i = 0; i < COUNT_OF(inert_globals); i++)
        if (strcmp(name, inert_globals[i]) == 0)
            return true;
    return false;
}

static status_t check_global(const char *name) {
    if (strcmp(name, ORDERED_DICT) == 0 || is_inert(name) || is_tensor_global(name))
        return OK;
    if (strncmp(name, "torch._utils._rebuild", strlen("torch._utils._rebuild")) == 0 ||
        strstr(name, "Storage"))
        return FAIL(BAD_INPUT,
                    "it holds a kind of tensor that is not supported (%s); save it dense and "
                    "dequantized, from the CPU",
                    name);
    return FAIL(BAD_INPUT,
                "its pickle needs %s, and only tensors, numbers and strings in dicts and lists are "
                "read; if you trust the file, load it in Python and torch.save the model's "
                "state_dict() alone",
                name);
}

typedef struct {
    torch_storages_t storages;
    const char *lone_name;
    buffer_t name; /* of the value that is being visited */
    size_t visits;
} walk_t;

static void walk_free(walk_t *walk) {
    torch_storages_free(&walk->storages);
    buffer_free(&walk->name);
}

static status_t add_tensor(walk_t *walk, const pickle_value_t *call, bool is_alone) {
    const char *name = is_alone ? walk->lone_name : buffer_text(&walk->name);
    stored_tensor_t tensor;
    TRY(with_context(name, torch_tensor_read(&walk->storages, call, &tensor)));
    walk->storages.file->has_names |= !is_alone;
    return tensor_file_add(walk->storages.file, name, &tensor);
}

/* Its moments have the shapes of the weights, and would pass for them. */
static bool is_optimizer(const pickle_value_t *dict) {
    bool has_state = false, has_groups = false;
    for (size_t i = 0; i < dict->count; i += 2) {
        has_state |= pickle_is_text(dict->items[i], "state");
        has_groups |= pickle_is_text(dict->items[i], "param_groups");
    }
    return has_state && has_groups;
}

static status_t visit(walk_t *walk, const pickle_value_t *value, size_t depth);

/* A key that is neither text nor an integer is named by its place. */
static status_t visit_under(walk_t *walk, const pickle_value_t *key, size_t place,
                            const pickle_value_t *value, size_t depth) {
    buffer_t *name = &walk->name;
    const size_t length = name->size;
    const char *dot = depth ? "." : "";
    if (key && key->kind == PICKLE_TEXT)
        buffer_printf(name, "%s%.*s", dot, (int)min_size(key->length, MAX_TENSOR_NAME_LENGTH + 1),
                      key->text);
    else
        buffer_printf(name, "%s%" PRId64, dot,
                      key && key->kind == PICKLE_INTEGER ? key->integer : (int64_t)place);
    TRY(buffer_status(name));
    TRY(visit(walk, value, depth + 1));
    name->data[name->size = length] = '\0';
    return OK;
}

static status_t count_visits(walk_t *walk, size_t count, size_t depth) {
    if (depth > MAX_NESTING_DEPTH)
        return FAIL(BAD_INPUT,
                    "its containers hold themselves, or are nested past the limit of %d levels",
                    MAX_NESTING_DEPTH);
    if ((walk->visits += count) > MAX_PICKLE_ITEMS)
        return FAIL(BAD_INPUT, "its containers are past the limit of %d items", MAX_PICKLE_ITEMS);
    return OK;
}

static status_t visit_dict(walk_t *walk, const pickle_value_t *dict, size_t depth) {
    if (is_optimizer(dict))
        return depth ? OK
                     : FAIL(BAD_INPUT, "it holds only an optimizer's state; give the model's file");
    for (size_t i = 0; i < dict->count; i += 2)
        TRY(visit_under(walk, dict->items[i], i / 2, dict->items[i + 1], depth));
    return OK;
}

static status_t visit(walk_t *walk, const pickle_value_t *value, size_t depth) {
    TRY(count_visits(walk, value->count, depth));
    for (size_t i = 0; value->kind == PICKLE_LIST && i < value->count; i++)
        TRY(visit_under(walk, NULL, i, value->items[i], depth));
    if (value->kind == PICKLE_DICT)
        return visit_dict(walk, value, depth);
    if (value->kind != PICKLE_CALL || is_inert(value->text))
        return OK;
    if (strcmp(value->text, ORDERED_DICT) == 0 && value->arguments->count == 0)
        return visit_dict(walk, value, depth);
    return add_tensor(walk, value, depth == 0);
}

/* All members are in one folder, whose name is that of the file as it was saved. */
static size_t find_pickle(const zip_archive_t *archive) {
    for (size_t i = 0; i < archive->count; i++) {
        const char *slash = strchr(zip_member_name(archive, i), '/');
        if (slash && strcmp(slash, PICKLE_MEMBER) == 0)
            return i;
    }
    return SIZE_MAX;
}

bool torch_matches(const zip_archive_t *archive) {
    return find_pickle(archive) != SIZE_MAX;
}

status_t torch_read(zip_archive_t *archive, const char *lone_name, tensor_file_t *file) {
    const size_t index = find_pickle(archive);
    if (index == SIZE_MAX)
        return FAIL(BAD_INPUT, "the archive is no PyTorch checkpoint; download it again");
    if (zip_member_size(archive, index) > MAX_HEADER_BYTES)
        return FAIL(BAD_INPUT, "its pickle is past the limit of %d bytes", MAX_HEADER_BYTES);
    const char *member = zip_member_name(archive, index);
    mapped_file_t bytes;
    TRY(with_context(member, zip_member_bytes(archive, index, file, &bytes)));
    SCOPED(pickle_free) pickle_t pickle = {0};
    TRY(pickle_parse(&bytes, check_global, &pickle));
    SCOPED(walk_free) walk_t walk = {.lone_name = lone_name};
    TRY(torch_storages_open(archive, member, file, &walk.storages));
    return visit(&walk, pickle.root, 0);
}
