/* Adds up the Workgroup variables, each laid out as in a storage buffer, which is the most that
 * Vulkan lets a driver spend on one. */
#include "jit/vulkan/shared_memory.h"

#include "base/memory.h"

/* From the SPIR-V specification, whose header is a package of its own. */
enum { ID_BOUND_WORD = 3, HEADER_WORDS = 5, WORKGROUP_STORAGE = 4 };
enum {
    OP_TYPE_BOOL = 20,
    OP_TYPE_INT = 21,
    OP_TYPE_FLOAT = 22,
    OP_TYPE_VECTOR = 23,
    OP_TYPE_MATRIX = 24,
    OP_TYPE_ARRAY = 28,
    OP_TYPE_STRUCT = 30,
    OP_TYPE_POINTER = 32,
    OP_CONSTANT = 43,
    OP_VARIABLE = 59
};

/* What an id stands for: a type, or a constant. All zeros if that is unknown. */
typedef struct {
    size_t size, alignment, value;
} id_info_t;

static id_info_t scalar(size_t size) {
    return (id_info_t){.size = size, .alignment = size};
}

static id_info_t repeated(id_info_t element, size_t count) {
    return (id_info_t){.size = element.size * count, .alignment = element.alignment};
}

static id_info_t structure(const id_info_t *ids, const uint32_t *members, size_t count) {
    id_info_t whole = {.alignment = 1};
    for (size_t i = 0; i < count; i++) {
        const id_info_t member = ids[members[i]];
        if (!member.size)
            return (id_info_t){0};
        whole.size = round_up(whole.size, member.alignment) + member.size;
        whole.alignment = max_size(whole.alignment, member.alignment);
    }
    whole.size = round_up(whole.size, whole.alignment);
    return whole;
}

static void record_id(const uint32_t *words, id_info_t *ids) {
    switch (words[0] & 0xffff) {
    case OP_TYPE_BOOL:
        ids[words[1]] = scalar(sizeof(uint32_t));
        break;
    case OP_TYPE_INT:
    case OP_TYPE_FLOAT:
        ids[words[1]] = scalar(words[2] / 8);
        break;
    case OP_TYPE_VECTOR:
        ids[words[1]] = scalar(ids[words[2]].size * round_up(words[3], 2));
        break;
    case OP_TYPE_MATRIX:
        ids[words[1]] = repeated(ids[words[2]], words[3]);
        break;
    case OP_TYPE_ARRAY:
        ids[words[1]] = repeated(ids[words[2]], ids[words[3]].value);
        break;
    case OP_TYPE_STRUCT:
        ids[words[1]] = structure(ids, words + 2, (words[0] >> 16) - 2);
        break;
    case OP_TYPE_POINTER:
        ids[words[1]] = ids[words[3]];
        break;
    case OP_CONSTANT:
        ids[words[2]].value = words[3];
        break;
    default:
        break;
    }
}

status_t spirv_shared_bytes(const buffer_t *module, size_t *bytes) {
    const uint32_t *first = (const void *)module->data, *end = first + module->size / sizeof *first;
    AUTO_FREE id_info_t *ids = NULL;
    TRY(ALLOCATE(ids, first[ID_BOUND_WORD]));
    *bytes = 0;
    for (const uint32_t *words = first + HEADER_WORDS; words < end; words += words[0] >> 16) {
        record_id(words, ids);
        if ((words[0] & 0xffff) != OP_VARIABLE || words[3] != WORKGROUP_STORAGE)
            continue;
        if (!ids[words[1]].size)
            return FAIL(CHECK_FAILED, "it has a shared variable of unknown size");
        *bytes += ids[words[1]].size;
    }
    return OK;
}
