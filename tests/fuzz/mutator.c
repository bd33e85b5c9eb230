/* Changes one member of some JSON within an input, and leaves it well formed. Nearly all of
 * libFuzzer's own changes stop at jansson, whose parser is not under test. */
#include <string.h>

#include "base/json.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

static size_t below(unsigned *seed, size_t count) {
    return count ? (size_t)rand_r(seed) % count : 0;
}

static json_t *mutated_text(const char *text) {
    char changed[256] = "";
    const size_t length = strnlen(text, sizeof changed - 1);
    memcpy(changed, text, length);
    changed[LLVMFuzzerMutate((uint8_t *)changed, length, sizeof changed - 1)] = '\0';
    return json_from_text(changed);
}

static json_t *mutated_value(json_t *value, unsigned *seed) {
    static const char *const strangers[] = {"null",  "true",   "false",  "0",    "-1",       "0.5",
                                            "1e308", "-1e308", "1e-320", "\"\"", "[]",       "{}",
                                            "[0]",   "[\"\"]", "[[]]",   "[{}]", "{\"\": 0}"};
    const json_int_t power = (json_int_t)1 << below(seed, 63), step = (json_int_t)below(seed, 3);
    if (json_is_string(value) && below(seed, 4))
        return mutated_text(json_string_value(value));
    switch (below(seed, 4)) {
    case 0:
        return json_integer(power + step - 1);
    case 1:
        return json_integer((json_int_t)below(seed, 130));
    default:
        return json_loads(strangers[below(seed, COUNT_OF(strangers))], JSON_DECODE_ANY, NULL);
    }
}

static void mutate_array(json_t *array, unsigned *seed) {
    const size_t place = below(seed, json_array_size(array)), choice = below(seed, 8);
    json_t *old = json_array_get(array, place);
    if (choice == 0)
        json_array_remove(array, place);
    else if (choice == 1 || !old)
        json_array_append_new(array, old ? json_deep_copy(old) : mutated_value(NULL, seed));
    else
        json_array_set_new(array, place, mutated_value(old, seed));
}

static void mutate_object(json_t *object, unsigned *seed) {
    void *member = json_object_iter(object);
    for (size_t skipped = below(seed, json_object_size(object)); skipped > 0; skipped--)
        member = json_object_iter_next(object, member);
    json_auto_t *key = json_string(member ? json_object_iter_key(member) : "");
    json_t *old = json_object_iter_value(member);
    const size_t choice = below(seed, 8);
    if (choice == 0) {
        json_object_del(object, json_string_value(key));
    } else if (choice == 1) {
        json_auto_t *other = mutated_text(json_string_value(key));
        json_object_set_new(object, json_string_value(other), json_deep_copy(old));
    } else {
        json_object_set_new(object, json_string_value(key), mutated_value(old, seed));
    }
}

/* Where a randomly chosen bracket or brace is, or `size` if there is none. */
static size_t choose_opening(const uint8_t *bytes, size_t size, unsigned *seed) {
    size_t choice = size;
    for (size_t i = 0, seen = 0; i < size; i++)
        if ((bytes[i] == '{' || bytes[i] == '[') && below(seed, ++seen) == 0)
            choice = i;
    return choice;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    const size_t start = below(&seed, 3) ? choose_opening(bytes, size, &seed) : size;
    json_error_t extent;
    json_auto_t *found =
        json_loadb((const char *)bytes + start, size - start, JSON_DISABLE_EOF_CHECK, &extent);
    if (!found)
        return LLVMFuzzerMutate(bytes, size, room);
    (json_is_array(found) ? mutate_array : mutate_object)(found, &seed);
    const size_t end = start + (size_t)extent.position;
    const size_t length = json_dumpb(found, NULL, 0, JSON_COMPACT);
    if (start + length + (size - end) > room)
        return LLVMFuzzerMutate(bytes, size, room);
    memmove(bytes + start + length, bytes + end, size - end);
    json_dumpb(found, (char *)bytes + start, length, JSON_COMPACT);
    return start + length + (size - end);
}
