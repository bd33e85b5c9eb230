/* Reads GGUF. */
#include "weights/files/gguf.h"

#include <stdio.h>
#include <string.h>

#include "weights/formats/half.h"

enum { DEFAULT_ALIGNMENT = 32 };
enum { VALUE_F32 = 6, VALUE_STRING = 8, VALUE_ARRAY = 9, VALUE_F64 = 12 };

/* By ggml's number for each. */
static const char *const type_names[] = {
    [0] = "F32",     [1] = "F16",      [2] = "Q4_0",   [3] = "Q4_1",    [6] = "Q5_0",
    [7] = "Q5_1",    [8] = "Q8_0",     [9] = "Q8_1",   [10] = "Q2_K",   [11] = "Q3_K",
    [12] = "Q4_K",   [13] = "Q5_K",    [14] = "Q6_K",  [15] = "Q8_K",   [16] = "IQ2_XXS",
    [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",
    [22] = "IQ2_S",  [23] = "IQ4_XS",  [24] = "I8",    [25] = "I16",    [26] = "I32",
    [27] = "I64",    [28] = "F64",     [29] = "IQ1_M", [30] = "BF16",   [34] = "TQ1_0",
    [35] = "TQ2_0",  [39] = "MXFP4",   [40] = "NVFP4", [41] = "Q1_0",   [42] = "Q2_0",
    [43] = "F8_E4M3"};

/* Once it has failed it gives only zeros, so that a run of reads needs one check. */
typedef struct {
    const uint8_t *next;
    size_t left;
    bool big_endian, failed;
    bool is_past_header_limit; /* the file goes on past the limit on headers */
    int limit;                 /* that it failed at, or 0 */
    const char *limit_unit;
} cursor_t;

typedef struct {
    size_t tensor_count, alignment;
    size_t part, parts, model_tensor_count; /* of a split model */
    size_t key_count;
    cursor_t keys, tensors; /* at the metadata, and at the list of tensors */
} header_t;

static void enforce_limit(cursor_t *in, size_t amount, int limit, const char *unit) {
    if (in->failed || amount <= (size_t)limit)
        return;
    in->failed = true;
    in->limit = limit;
    in->limit_unit = unit;
}

static const uint8_t *take(cursor_t *in, size_t size) {
    if (in->is_past_header_limit && size > in->left)
        enforce_limit(in, SIZE_MAX, MAX_HEADER_BYTES, "bytes");
    in->failed |= size > in->left;
    if (in->failed)
        return NULL;
    in->left -= size;
    in->next += size;
    return in->next - size;
}

static size_t take_number(cursor_t *in, size_t size) {
    const uint8_t *bytes = take(in, size);
    size_t number = 0;
    for (size_t i = 0; bytes && i < size; i++)
        number = number << 8 | bytes[in->big_endian ? i : size - 1 - i];
    return number;
}

typedef struct {
    const char *text;
    size_t length;
} string_t;

static string_t take_string(cursor_t *in) {
    const size_t length = take_number(in, 8);
    const char *text = (const char *)take(in, length);
    return text ? (string_t){text, length} : (string_t){"", 0};
}

static bool string_is(string_t string, const char *text) {
    return string.length == strlen(text) && memcmp(string.text, text, string.length) == 0;
}

static bool string_starts(string_t whole, const char *start) {
    return whole.length > strlen(start) && memcmp(whole.text, start, strlen(start)) == 0;
}

/* 0 unless the type is a number or a boolean. */
static size_t scalar_size(size_t type) {
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    return type < COUNT_OF(sizes) ? sizes[type] : 0;
}

/* Each turn of a loop takes 8 bytes or fails, so the header's size bounds the time. */
static void skip_values(cursor_t *in, size_t type, size_t count, size_t depth) {
    if (type == VALUE_STRING) {
        while (count-- > 0 && !in->failed)
            take_string(in);
    } else if (type == VALUE_ARRAY) {
        enforce_limit(in, depth + 1, MAX_NESTING_DEPTH, "nested arrays");
        while (count-- > 0 && !in->failed) {
            const size_t inner_type = take_number(in, 4);
            skip_values(in, inner_type, take_number(in, 8), depth + 1);
        }
    } else {
        in->failed |= !scalar_size(type);
        take(in, saturating_product(count, scalar_size(type)));
    }
}

/* Of a key that is repeated, the last value counts. */
static void take_metadata(cursor_t *in, header_t *out) {
    const string_t key = take_string(in);
    const size_t type = take_number(in, 4);
    if (!scalar_size(type)) {
        skip_values(in, type, 1, 0);
        return;
    }
    const size_t value = take_number(in, scalar_size(type));
    if (string_is(key, "general.alignment"))
        out->alignment = value;
    else if (string_is(key, "split.no"))
        out->part = value;
    else if (string_is(key, "split.count"))
        out->parts = value;
    else if (string_is(key, "split.tensors.count"))
        out->model_tensor_count = value;
}

static status_t require_intact(const cursor_t *in) {
    if (in->limit)
        return FAIL(BAD_INPUT, "its GGUF header is corrupt, or past the limit of %d %s", in->limit,
                    in->limit_unit);
    return in->failed
               ? FAIL(BAD_INPUT, "its GGUF header is truncated or corrupt; download the file again")
               : OK;
}

bool gguf_matches(const mapped_file_t *map) {
    return map->size >= 4 && memcmp(map->bytes, "GGUF", 4) == 0;
}

static status_t read_header(const mapped_file_t *map, header_t *out) {
    if (!gguf_matches(map))
        return FAIL(BAD_INPUT, "not a GGUF file; download it again");
    /* Only the version tells the byte order. */
    cursor_t in = {map->bytes + 4, min_size(map->size, MAX_HEADER_BYTES) - 4,
                   .big_endian = map->size > 4 && !map->bytes[4],
                   .is_past_header_limit = map->size > MAX_HEADER_BYTES};
    const size_t version = take_number(&in, 4);
    if (!in.failed && version != 2 && version != 3)
        return FAIL(BAD_INPUT,
                    "GGUF version %zu is not supported, only 2 and 3; convert the model again",
                    version);
    *out = (header_t){.tensor_count = take_number(&in, 8), .alignment = DEFAULT_ALIGNMENT};
    out->key_count = take_number(&in, 8);
    out->keys = in;
    TRY(require_tensor_count_within_limit(out->tensor_count));
    for (size_t i = 0; i < out->key_count && !in.failed; i++)
        take_metadata(&in, out);
    out->tensors = in;
    TRY(require_intact(&in));
    if (__builtin_popcountll(out->alignment) != 1)
        return FAIL(BAD_INPUT,
                    "its general.alignment of %zu is no power of two; convert the model again",
                    out->alignment);
    return OK;
}

static void set_type(size_t number, bool big_endian, stored_tensor_t *out) {
    static const ggml_type_t unknown;
    if (number < COUNT_OF(type_names) && type_names[number])
        snprintf(out->type_name, sizeof out->type_name, "%s", type_names[number]);
    else
        snprintf(out->type_name, sizeof out->type_name, "#%zu", number);
    out->type = dtype_from_name(out->type_name);
    out->type.big_endian = big_endian;
    out->size = tensor_byte_count(out);
    if (out->type.kind != DTYPE_UNSUPPORTED)
        return;
    const ggml_type_t *type = ggml_find_type(out->type_name);
    out->blocks = type ? type : &unknown;
    if (type)
        out->size = saturating_product(divide_up(tensor_element_count(out), type->block_size),
                                       type->block_bytes);
}

typedef struct {
    string_t name;
    stored_tensor_t tensor;
    size_t offset;
} listed_tensor_t;

static listed_tensor_t take_tensor(cursor_t *in) {
    listed_tensor_t out = {.name = take_string(in)};
    const size_t rank = take_number(in, 4);
    enforce_limit(in, out.name.length, MAX_TENSOR_NAME_LENGTH, "bytes in a tensor's name");
    enforce_limit(in, rank, MAX_TENSOR_RANK, "dimensions");
    in->failed |= memchr(out.name.text, 0, out.name.length) != NULL;
    out.tensor.rank = min_size(rank, MAX_TENSOR_RANK);
    for (size_t i = out.tensor.rank; i-- > 0;) /* the file lists the innermost first */
        out.tensor.shape[i] = take_number(in, 8);
    set_type(take_number(in, 4), in->big_endian, &out.tensor);
    out.offset = take_number(in, 8);
    return out;
}

static status_t add_tensor(listed_tensor_t listed, cursor_t data, size_t alignment,
                           tensor_file_t *file) {
    AUTO_FREE char *name = strndup(listed.name.text, listed.name.length);
    if (!name)
        return FAIL(SYSTEM_ERROR, "out of memory");
    if (listed.offset % alignment)
        return FAIL(BAD_INPUT,
                    "%s: its offset is no multiple of the alignment, %zu; convert the model again",
                    name, alignment);
    take(&data, listed.offset);
    listed.tensor.bytes = take(&data, listed.tensor.size);
    if (data.failed)
        return FAIL(BAD_INPUT,
                    "%s: truncated: it runs past the end of the file; download the file again",
                    name);
    return tensor_file_add(file, name, &listed.tensor);
}

/* Only a model's first part states an alignment. The gguf package pads the others to it too, and
 * llama.cpp to the default; the part's length tells which wrote it. */
static status_t read_tensors(const mapped_file_t *map, const header_t *head, size_t first_alignment,
                             tensor_file_t *file) {
    cursor_t list = head->tensors, data = list;
    size_t end = 0;
    for (size_t i = 0; i < head->tensor_count && !data.failed; i++) {
        const listed_tensor_t listed = take_tensor(&data);
        end = max_size(end, listed.offset + listed.tensor.size); /* checked when it is added */
    }
    TRY(require_intact(&data));
    const size_t used = (size_t)(data.next - map->bytes);
    data = (cursor_t){.next = data.next, .left = map->size - used};
    const bool is_like_first =
        round_up(used, first_alignment) + round_up(end, first_alignment) == map->size;
    take(&data, round_up(used, is_like_first ? first_alignment : head->alignment) - used);
    for (size_t i = 0; i < head->tensor_count; i++)
        TRY(add_tensor(take_tensor(&list), data, min_size(first_alignment, head->alignment), file));
    return OK;
}

static status_t restore_shape(string_t name, cursor_t in, tensor_file_t *file) {
    const json_t *index = json_object_getn(file->index_by_name, name.text, name.length);
    if (!index)
        return OK;
    stored_tensor_t *tensor = &file->tensors[json_integer_value(index)];
    const size_t count = tensor_element_count(tensor), size = scalar_size(take_number(&in, 4));
    const size_t rank = take_number(&in, 8);
    tensor->rank = min_size(rank, MAX_TENSOR_RANK);
    for (size_t i = 0; i < tensor->rank; i++)
        tensor->shape[i] = take_number(&in, size);
    if (rank > MAX_TENSOR_RANK || tensor_element_count(tensor) != count)
        return FAIL(BAD_INPUT, "%s: its orig_shape does not fit it; convert the model again",
                    tensor->name);
    return OK;
}

/* Nothing that is looked up is longer than a tensor's name. */
static json_t *take_text(cursor_t *in) {
    const string_t text = take_string(in);
    return json_stringn_nocheck(text.text, min_size(text.length, MAX_TENSOR_NAME_LENGTH));
}

static json_t *take_scalar(cursor_t *in, size_t type) {
    const size_t bits = take_number(in, scalar_size(type));
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return type == VALUE_F32   ? json_from_number(float_from_bits((uint32_t)bits))
           : type == VALUE_F64 ? json_from_number(wide)
                               : json_integer((json_int_t)bits);
}

/* Reads a copy of the cursor. `values` counts what the header has cost so far. */
static json_t *value_at(cursor_t in, size_t type, size_t *values) {
    ++*values;
    if (type != VALUE_ARRAY)
        return type == VALUE_STRING ? take_text(&in) : take_scalar(&in, type);
    if (take_number(&in, 4) != VALUE_STRING)
        return json_true();
    json_t *texts = json_array();
    for (size_t left = take_number(&in, 8); left > 0 && ++*values <= MAX_JSON_VALUES; left--)
        json_array_append_new(texts, take_text(&in));
    return texts;
}

/* ComfyUI's converter recuts tensors into rows of whole blocks, and lists their true shapes. */
static status_t read_metadata(const header_t *head, tensor_file_t *file) {
    static const char shapes[] = "comfy.gguf.orig_shape.";
    const size_t length = sizeof shapes - 1;
    cursor_t in = head->keys;
    file->metadata = json_object();
    for (size_t i = 0, values = 0; i < head->key_count; i++) {
        const string_t key = take_string(&in);
        const size_t type = take_number(&in, 4);
        if (type == VALUE_ARRAY && string_starts(key, shapes))
            TRY(restore_shape((string_t){key.text + length, key.length - length}, in, file));
        else if (!string_starts(key, "tokenizer.") &&
                 json_object_setn_new_nocheck(file->metadata, key.text, key.length,
                                              value_at(in, type, &values)) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
        if (values > MAX_JSON_VALUES)
            return FAIL(BAD_INPUT, "its GGUF header is corrupt, or past the limit of %d values",
                        MAX_JSON_VALUES);
        skip_values(&in, type, 1, 0);
    }
    return OK;
}

static status_t read_part(const mapped_file_t *map, const header_t *opened_header, size_t part,
                          header_t *first, tensor_file_t *file) {
    header_t head;
    TRY(read_header(map, &head));
    if (head.part != part || head.parts != opened_header->parts ||
        head.model_tensor_count != opened_header->model_tensor_count)
        return FAIL(BAD_INPUT, "it is not part %zu of this model; download the parts again",
                    part + 1);
    if (part == 0)
        *first = head;
    return read_tensors(map, &head, first->alignment, file);
}

#define PART_ENDING "-%05zu-of-%05zu.gguf"

static status_t read_parts(const char *name, const header_t *opened_header, tensor_file_t *file) {
    path_t part_path;
    TRY(path_printf(&part_path, PART_ENDING, opened_header->part + 1, opened_header->parts));
    const int stem = (int)strlen(name) - (int)strlen(part_path.text);
    if (stem < 0 || strcmp(name + stem, part_path.text) != 0)
        return FAIL(BAD_INPUT,
                    "it is one of %zu parts, which are found by name; rename it to end in %s",
                    opened_header->parts, part_path.text);
    header_t first = *opened_header;
    for (size_t part = 0; part < opened_header->parts; part++) {
        mapped_file_t map;
        TRY(path_printf(&part_path, "%.*s" PART_ENDING, stem, name, part + 1,
                        opened_header->parts));
        TRY(with_context("a part is missing", tensor_file_map(file, part_path.text, &map)));
        TRY(with_context(part_path.text, read_part(&map, opened_header, part, &first, file)));
    }
    if (file->count != opened_header->model_tensor_count)
        return FAIL(BAD_INPUT,
                    "its parts hold %zu tensors and should hold %zu; download them again",
                    file->count, opened_header->model_tensor_count);
    return read_metadata(&first, file);
}

status_t gguf_read(const mapped_file_t *map, const char *name, tensor_file_t *file) {
    header_t head;
    TRY(read_header(map, &head));
    file->has_names = file->is_gguf = true;
    if (head.parts > 1)
        return read_parts(name, &head, file);
    TRY(read_tensors(map, &head, head.alignment, file));
    return read_metadata(&head, file);
}
