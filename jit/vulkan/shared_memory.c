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
} meaning_t;

static meaning_t scalar(size_t size) {
    return (meaning_t){.size = size, .alignment = size};
}

static meaning_t repeated(meaning_t element, size_t count) {
    return (meaning_t){.size = element.size * count, .alignment = element.alignment};
}

static meaning_t structure(const meaning_t *known, const uint32_t *members, size_t count) {
    meaning_t whole = {.alignment = 1};
    for (size_t i = 0; i < count; i++) {
        const meaning_t member = known[members[i]];
        if (!member.size)
            return (meaning_t){0};
        whole.size = round_up(whole.size, member.alignment) + member.size;
        whole.alignment = max_size(whole.alignment, member.alignment);
    }
    whole.size = round_up(whole.size, whole.alignment);
    return whole;
}

static void learn(const uint32_t *words, meaning_t *known) {
    switch (words[0] & 0xffff) {
    case OP_TYPE_BOOL:
        known[words[1]] = scalar(sizeof(uint32_t));
        break;
    case OP_TYPE_INT:
    case OP_TYPE_FLOAT:
        known[words[1]] = scalar(words[2] / 8);
        break;
    case OP_TYPE_VECTOR:
        known[words[1]] = scalar(known[words[2]].size * round_up(words[3], 2));
        break;
    case OP_TYPE_MATRIX:
        known[words[1]] = repeated(known[words[2]], words[3]);
        break;
    case OP_TYPE_ARRAY:
        known[words[1]] = repeated(known[words[2]], known[words[3]].value);
        break;
    case OP_TYPE_STRUCT:
        known[words[1]] = structure(known, words + 2, (words[0] >> 16) - 2);
        break;
    case OP_TYPE_POINTER:
        known[words[1]] = known[words[3]];
        break;
    case OP_CONSTANT:
        known[words[2]].value = words[3];
        break;
    default:
        break;
    }
}

status_t spirv_shared_bytes(const buffer_t *module, size_t *bytes) {
    const uint32_t *first = (const void *)module->data, *end = first + module->size / sizeof *first;
    AUTO_FREE meaning_t *known = NULL;
    TRY(ALLOCATE(known, first[ID_BOUND_WORD]));
    *bytes = 0;
    for (const uint32_t *words = first + HEADER_WORDS; words < end; words += words[0] >> 16) {
        learn(words, known);
        if ((words[0] & 0xffff) != OP_VARIABLE || words[3] != WORKGROUP_STORAGE)
            continue;
        if (!known[words[1]].size)
            return FAIL(CHECK_FAILED, "it has a shared variable of unknown size");
        *bytes += known[words[1]].size;
    }
    return OK;
}
