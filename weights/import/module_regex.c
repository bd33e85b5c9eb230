/* Matches Python's regular expressions with POSIX's. */
#include "weights/import/module_regex.h"

#include <regex.h>
#include <string.h>

#include "base/buffer.h"
#include "weights/limits.h"

/* The C library's cost can double with each repetition or branch, and each wildcard after one. */
enum { LONGEST_PATTERN = 512, MAX_OPERATORS = 12, MAX_WILDCARDS = 24 };

static bool translate(const char *pattern, buffer_t *out) {
    size_t operators = 0, wildcards = 0;
    bool is_in_set = false;
    for (const char *at = pattern; *at; at++) {
        operators += strchr("*+?(^$", *at) != NULL;
        wildcards += !is_in_set && (*at == '.' || *at == '[' || strncmp(at, "\\d", 2) == 0);
        is_in_set = *at == '[' || (is_in_set && *at != ']');
        if (*at == '{' || strncmp(at, "(?", 2) == 0)
            return false;
        if (*at != '\\') {
            buffer_append(out, at, 1);
            continue;
        }
        at++;
        if (*at != 'd' && *at != '.')
            return false;
        buffer_printf(out, is_in_set ? "%s" : "[%s]", *at == 'd' ? "0-9" : ".");
    }
    return operators <= MAX_OPERATORS && wildcards <= MAX_WILDCARDS &&
           strlen(pattern) <= LONGEST_PATTERN;
}

status_t require_list_within_limit(size_t entries, const char *name, size_t tensors) {
    if (entries * tensors > MAX_LIST_ENTRIES_TIMES_TENSORS)
        return FAIL(BAD_INPUT,
                    "the %zu entries of its config's %s times its %zu tensors are past the limit "
                    "of %d; join entries into patterns",
                    entries, name, tensors, MAX_LIST_ENTRIES_TIMES_TENSORS);
    return OK;
}

status_t pattern_matches(const char *before, const char *pattern, const char *after,
                         const char *name, bool *matches) {
    *matches = false;
    /* Some configs list every module by name, and compiling each for each would take seconds. */
    if (!strpbrk(pattern, "\\*+?|()[]{^$") && !strstr(name, pattern))
        return OK;
    SCOPED(buffer_free) buffer_t text = {0};
    buffer_printf(&text, "%s(", before);
    const bool is_plain_enough = translate(pattern, &text);
    buffer_printf(&text, ")%s", after);
    TRY(buffer_status(&text));
    regex_t compiled;
    if (!is_plain_enough || regcomp(&compiled, text.data, REG_EXTENDED | REG_NOSUB) != 0)
        return FAIL(BAD_INPUT,
                    "the config's pattern '%s' is too intricate; list names in its place", pattern);
    *matches = regexec(&compiled, name, 0, NULL, 0) == 0;
    regfree(&compiled);
    return OK;
}
