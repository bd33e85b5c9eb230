/* Matches Python's regular expressions with PCRE2, which reads the same syntax. */
#include "weights/import/module_regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "base/buffer.h"
#include "weights/limits.h"

/* Real patterns take a few hundred steps on a name. Every match is anchored, so these limits hold
 * for the whole of it and not for each starting position. */
enum {
    MAX_PATTERN_LENGTH = 8192,
    MAX_MATCH_STEPS = 100000,
    MAX_MATCH_DEPTH = 10000,
    MAX_MATCH_HEAP_KIB = 16384
};

static const struct {
    const char *before, *after;
} wrappers[] = {[REGEX_AT_START] = {"", ""},
                [REGEX_AT_END] = {".*(?:", ")$"},
                [REGEX_DOTTED_SUFFIX] = {"(?:.*\\.)?(?:", ")$"}};

typedef struct {
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *match;
} matcher_t;

static void matcher_free(matcher_t *matcher) {
    pcre2_code_free(matcher->code);
    pcre2_match_context_free(matcher->limits);
    pcre2_match_data_free(matcher->match);
}

static status_t fail_on_pattern(const char *pattern, const char *problem, int error) {
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(error, reason, sizeof reason);
    return FAIL(BAD_INPUT, "the config's pattern '%.200s' %s (%s); list names in its place",
                pattern, problem, (const char *)reason);
}

static status_t matcher_create(const char *pattern, regex_anchor_t anchor, matcher_t *out) {
    if (strlen(pattern) > MAX_PATTERN_LENGTH)
        return FAIL(BAD_INPUT,
                    "the config's pattern '%.200s' is past the limit of %d bytes; split it",
                    pattern, MAX_PATTERN_LENGTH);
    if (strstr(pattern, "{,")) /* Python reads a repeat, and PCRE2 before 10.43 plain text */
        return FAIL(BAD_INPUT, "the config's pattern '%.200s' has {,n}; write {0,n}", pattern);
    SCOPED(buffer_free) buffer_t text = {0};
    buffer_printf(&text, "%s%s%s", wrappers[anchor].before, pattern, wrappers[anchor].after);
    TRY(buffer_status(&text));
    const uint32_t options =
        PCRE2_ANCHORED | PCRE2_MATCH_INVALID_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
    int error;
    PCRE2_SIZE offset;
    out->code =
        pcre2_compile((PCRE2_SPTR)text.data, PCRE2_ZERO_TERMINATED, options, &error, &offset, NULL);
    if (!out->code)
        return fail_on_pattern(pattern, "is not a valid regular expression", error);
    out->limits = pcre2_match_context_create(NULL);
    out->match = pcre2_match_data_create(1, NULL);
    if (!out->limits || !out->match)
        return fail_on_pattern(pattern, "cannot be matched", PCRE2_ERROR_NOMEMORY);
    pcre2_set_match_limit(out->limits, MAX_MATCH_STEPS);
    pcre2_set_depth_limit(out->limits, MAX_MATCH_DEPTH);
    pcre2_set_heap_limit(out->limits, MAX_MATCH_HEAP_KIB);
    return OK;
}

/* Some configs list every module by name, and compiling each for each would take seconds. A pattern
 * with no operator but '.' matches only a name that has all the text between its dots. */
static bool cannot_match(const char *pattern, const char *name) {
    if (strpbrk(pattern, "\\*+?|()[]{^$"))
        return false;
    for (const char *text = pattern; *text; text += *text == '.') {
        const size_t length = strcspn(text, ".");
        if (!memmem(name, strlen(name), text, length))
            return true;
        text += length;
    }
    return false;
}

status_t module_regex_match(const char *pattern, regex_anchor_t anchor, const char *name,
                            bool *matches) {
    *matches = false;
    if (cannot_match(pattern, name))
        return OK;
    SCOPED(matcher_free) matcher_t matcher = {0};
    TRY(matcher_create(pattern, anchor, &matcher));
    const int result = pcre2_match(matcher.code, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0,
                                   matcher.match, matcher.limits);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        return fail_on_pattern(pattern, "cannot be matched", result);
    *matches = result >= 0;
    return OK;
}

status_t require_list_within_limit(size_t entries, const char *name, size_t tensors) {
    if (entries * tensors > MAX_LIST_ENTRIES_TIMES_TENSORS)
        return FAIL(BAD_INPUT,
                    "the %zu entries of its config's %s times its %zu tensors are past the limit "
                    "of %d; join entries into patterns",
                    entries, name, tensors, MAX_LIST_ENTRIES_TIMES_TENSORS);
    return OK;
}
