/* Checks a tensor's view of its storage, and gathers it if it is strided. */
#include "weights/files/torch_tensor.h"

#include <stdio.h>
#include <string.h>

#include "weights/files/scratch.h"

#define REBUILD "torch._utils._rebuild_"
#define REBUILD_FROM_TYPE "torch._tensor._rebuild_from_type_v2"

typedef struct {
    const char *dtype, *storage; /* after "torch."; newer dtypes have no class of storage */
    const char *name;            /* as safetensors has it, which is what importers look for */
    size_t size;
} torch_type_t;

static const torch_type_t types[] = {{"float64", "DoubleStorage", "F64", 8},
                                     {"float32", "FloatStorage", "F32", 4},
                                     {"float16", "HalfStorage", "F16", 2},
                                     {"bfloat16", "BFloat16Storage", "BF16", 2},
                                     {"int64", "LongStorage", "I64", 8},
                                     {"int32", "IntStorage", "I32", 4},
                                     {"int16", "ShortStorage", "I16", 2},
                                     {"int8", "CharStorage", "I8", 1},
                                     {"uint8", "ByteStorage", "U8", 1},
                                     {"uint8", "storage.UntypedStorage", "U8", 1},
                                     {"bool", "BoolStorage", "BOOL", 1},
                                     {"complex64", "ComplexFloatStorage", "C64", 8},
                                     {"complex128", "ComplexDoubleStorage", "C128", 16},
                                     {"uint16", NULL, "U16", 2},
                                     {"uint32", NULL, "U32", 4},
                                     {"uint64", NULL, "U64", 8},
                                     {"float8_e4m3fn", NULL, "F8_E4M3", 1},
                                     {"float8_e5m2", NULL, "F8_E5M2", 1},
                                     {"float8_e4m3fnuz", NULL, "F8_E4M3FNUZ", 1},
                                     {"float8_e5m2fnuz", NULL, "F8_E5M2FNUZ", 1},
                                     {"float8_e8m0fnu", NULL, "F8_E8M0", 1}};

/* By the name of a dtype or of a class of storage. */
static const torch_type_t *find_type(const char *name) {
    if (strncmp(name, "torch.", strlen("torch.")) != 0)
        return NULL;
    name += strlen("torch.");
    for (const torch_type_t *type = types; type < types + COUNT_OF(types); type++)
        if (strcmp(name, type->dtype) == 0 || (type->storage && strcmp(name, type->storage) == 0))
            return type;
    return NULL;
}

static const torch_type_t *type_of(const pickle_value_t *global) {
    return global->kind == PICKLE_GLOBAL ? find_type(global->text) : NULL;
}

static bool rebuilds_view(const char *name) {
    return strcmp(name, REBUILD "tensor_v2") == 0 || strcmp(name, REBUILD "tensor_v3") == 0;
}

static bool rebuilds_parameter(const char *name) {
    return strcmp(name, REBUILD "parameter") == 0 ||
           strcmp(name, REBUILD "parameter_with_state") == 0;
}

bool is_tensor_global(const char *name) {
    return rebuilds_view(name) || rebuilds_parameter(name) || find_type(name) ||
           strcmp(name, REBUILD_FROM_TYPE) == 0 || strcmp(name, "torch.Tensor") == 0;
}

static status_t read_member(torch_storages_t *storages, const char *name, mapped_file_t *out) {
    const size_t index = zip_find_member(storages->archive, name);
    if (index == SIZE_MAX)
        return FAIL(BAD_INPUT, "the archive lacks %s; save or download it again", name);
    if (!storages->members[index].bytes)
        TRY(with_context(name, zip_member_bytes(storages->archive, index, storages->file,
                                                &storages->members[index])));
    *out = storages->members[index];
    return OK;
}

/* Older checkpoints do not say, and PyTorch takes those for little-endian. */
static status_t read_byte_order(torch_storages_t *storages) {
    path_t name;
    mapped_file_t order;
    TRY(path_printf(&name, "%s/byteorder", storages->folder.text));
    if (zip_find_member(storages->archive, name.text) == SIZE_MAX)
        return OK;
    TRY(read_member(storages, name.text, &order));
    storages->big_endian = order.size == 3 && memcmp(order.bytes, "big", 3) == 0;
    if (!storages->big_endian && (order.size != 6 || memcmp(order.bytes, "little", 6) != 0))
        return FAIL(BAD_INPUT, "its byteorder is neither little nor big; save it again");
    return OK;
}

status_t torch_storages_open(zip_archive_t *archive, const char *pickle_member, tensor_file_t *file,
                             torch_storages_t *out) {
    *out = (torch_storages_t){.archive = archive, .file = file};
    path_folder(pickle_member, &out->folder);
    TRY(ALLOCATE(out->members, archive->count));
    return read_byte_order(out);
}

void torch_storages_free(torch_storages_t *storages) {
    free(storages->members);
}

static status_t malformed(void) {
    return FAIL(BAD_INPUT, "it is no tensor as torch.save writes them; save it again");
}

static status_t read_size(const pickle_value_t *value, size_t *size) {
    *size = (size_t)value->integer;
    return value->kind == PICKLE_INTEGER && value->integer >= 0 ? OK : malformed();
}

/* The reference is ("storage", class, key, device, number of elements). */
static status_t read_storage(torch_storages_t *storages, const pickle_value_t *reference,
                             const torch_type_t **type, mapped_file_t *out) {
    if (reference->kind != PICKLE_PERSISTENT)
        return malformed();
    const pickle_value_t *fields = reference->arguments, *key = pickle_item(fields, 2);
    size_t count;
    *type = type_of(pickle_item(fields, 1));
    TRY(read_size(pickle_item(fields, 4), &count));
    if (!pickle_is_text(pickle_item(fields, 0), "storage") || !*type || key->kind != PICKLE_TEXT ||
        key->length > MAX_TENSOR_NAME_LENGTH)
        return malformed();
    path_t name;
    TRY(path_printf(&name, "%s/data/%.*s", storages->folder.text, (int)key->length, key->text));
    TRY(read_member(storages, name.text, out));
    if (saturating_product(count, (*type)->size) != out->size)
        return FAIL(BAD_INPUT, "%s does not hold the %zu elements that it should; save it again",
                    name.text, count);
    return OK;
}

/* Offsets and strides count elements. */
typedef struct {
    size_t element_size, offset, strides[MAX_TENSOR_RANK];
} view_t;

static status_t read_geometry(const pickle_value_t *arguments, view_t *view,
                              stored_tensor_t *tensor) {
    const pickle_value_t *shape = pickle_item(arguments, 2), *strides = pickle_item(arguments, 3);
    if (shape->kind != PICKLE_LIST || strides->kind != PICKLE_LIST ||
        shape->count != strides->count)
        return malformed();
    TRY(require_rank_within_limit(shape->count));
    tensor->rank = shape->count;
    for (size_t i = 0; i < tensor->rank; i++) {
        TRY(read_size(shape->items[i], &tensor->shape[i]));
        TRY(read_size(strides->items[i], &view->strides[i]));
    }
    return read_size(pickle_item(arguments, 1), &view->offset);
}

/* For a tensor that is not empty. */
static status_t require_within(const view_t *view, const stored_tensor_t *tensor, size_t held) {
    size_t last = view->offset;
    for (size_t i = 0; i < tensor->rank && last < held; i++)
        last += min_size(saturating_product(tensor->shape[i] - 1, view->strides[i]), held);
    return last < held ? OK
                       : FAIL(BAD_INPUT, "it reaches past the end of its storage; save it again");
}

static bool is_contiguous(const view_t *view, const stored_tensor_t *tensor) {
    size_t pitch = 1;
    for (size_t i = tensor->rank; i-- > 0; pitch *= tensor->shape[i])
        if (tensor->shape[i] > 1 && view->strides[i] != pitch)
            return false;
    return true;
}

/* Replaces the tensor's bytes, which are its first element's, with a copy in C order. */
static status_t gather(const view_t *view, tensor_file_t *file, stored_tensor_t *tensor) {
    enum { CHUNK_BYTES = 1 << 16 };
    const size_t size = view->element_size;
    const uint8_t *first = tensor->bytes;
    TRY(scratch_reserve(file, tensor->size, &tensor->bytes));
    uint8_t chunk[CHUNK_BYTES];
    size_t indices[MAX_TENSOR_RANK] = {0}, element = 0;
    for (size_t done = 0; done < tensor->size; done += CHUNK_BYTES) {
        const size_t length = min_size(CHUNK_BYTES, tensor->size - done);
        for (size_t at = 0; at < length; at += size) {
            memcpy(chunk + at, first + element * size, size);
            for (size_t i = tensor->rank; i-- > 0; indices[i] = 0) {
                element += view->strides[i];
                if (++indices[i] < tensor->shape[i])
                    break;
                element -= tensor->shape[i] * view->strides[i];
            }
        }
        TRY(scratch_write(file, chunk, length));
    }
    return OK;
}

/* PyTorch negates and conjugates lazily, by a flag. Complex numbers are never weights. */
static status_t require_no_flags(const pickle_value_t *flags) {
    for (size_t i = 0; flags->kind != PICKLE_LIST && i < flags->count; i += 2)
        if (!pickle_is_text(flags->items[i], "conj"))
            return FAIL(BAD_INPUT, "it is a negated view, or has another flag that changes its "
                                   "values; save its resolve_neg().clone()");
    return OK;
}

/* The arguments are a storage, an offset, a shape, strides, requires_grad and hooks; then in
 * version 3 a dtype; and then any flags. */
static status_t read_view(torch_storages_t *storages, const char *function,
                          const pickle_value_t *arguments, stored_tensor_t *out) {
    const bool has_dtype = strcmp(function, REBUILD "tensor_v3") == 0;
    const torch_type_t *type;
    mapped_file_t storage;
    TRY(rebuilds_view(function) ? read_storage(storages, pickle_item(arguments, 0), &type, &storage)
                                : malformed());
    if (has_dtype && !(type = type_of(pickle_item(arguments, 6))))
        return malformed();
    TRY(require_no_flags(pickle_item(arguments, 6u + has_dtype)));
    *out = (stored_tensor_t){.type = dtype_from_name(type->name), .bytes = storage.bytes};
    out->type.big_endian = storages->big_endian && type->size > 1;
    snprintf(out->type_name, sizeof out->type_name, "%s", type->name);
    view_t view = {.element_size = type->size};
    TRY(read_geometry(arguments, &view, out));
    out->size = saturating_product(tensor_element_count(out), type->size);
    if (out->size == 0)
        return OK;
    TRY(require_within(&view, out, storage.size / type->size));
    TRY(count_expansion(&storages->viewed_bytes, out->size, storages->archive->map->size));
    out->bytes += view.offset * type->size;
    return is_contiguous(&view, out) ? OK : gather(&view, storages->file, out);
}

/* State or items would be applied to the tensor once it is rebuilt, and change it. */
static bool is_bare_call(const pickle_value_t *value) {
    return value->kind == PICKLE_CALL && !value->has_state && value->count == 0;
}

/* A parameter wraps a tensor. One that has attributes is rebuilt by (function, class, arguments,
 * attributes), where the class can only be torch.Tensor, since check_global() lets no other by. */
status_t torch_tensor_read(torch_storages_t *storages, const pickle_value_t *call,
                           stored_tensor_t *out) {
    if (is_bare_call(call) && rebuilds_parameter(call->text))
        call = pickle_item(call->arguments, 0);
    if (!is_bare_call(call))
        return malformed();
    if (strcmp(call->text, REBUILD_FROM_TYPE) != 0)
        return read_view(storages, call->text, call->arguments, out);
    const pickle_value_t *function = pickle_item(call->arguments, 0);
    return function->kind == PICKLE_GLOBAL
               ? read_view(storages, function->text, pickle_item(call->arguments, 2), out)
               : malformed();
}
