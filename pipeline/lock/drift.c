/* Gathers differences into one message. */
#include "pipeline/lock/drift.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_NAMED = 10, MAX_LINE_LENGTH = 320 }; /* which a message has room for */

void drift_add(drift_t *drift, const char *pattern, ...) {
    if (++drift->count > MAX_NAMED)
        return;
    char line[MAX_LINE_LENGTH];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(line, sizeof line, pattern, arguments);
    va_end(arguments);
    buffer_printf(&drift->lines, "  %s\n", line);
}

static const char *shown(const json_t *value) {
    if (json_is_string(value))
        return json_string_value(value);
    return !value || json_is_null(value) ? "none" : "not text";
}

static bool is_same(const json_t *locked, const json_t *now) {
    return json_equal(locked ? locked : json_null(), now);
}

bool agrees_with(const json_t *locked, json_t *now) {
    const char *member;
    json_t *value;
    json_object_foreach(now, member, value) {
        if (!is_same(json_object_get(locked, member), value))
            return false;
    }
    return true;
}

void drift_compare(drift_t *drift, const char *label, const json_t *locked, json_t *now) {
    const char *member;
    json_t *value;
    json_object_foreach(now, member, value) {
        const json_t *before = json_object_get(locked, member);
        if (!is_same(before, value))
            drift_add(drift, "%.100s: %s was %s, and is %s", label, member, shown(before),
                      shown(value));
    }
}

status_t drift_require_none(drift_t *drift, const char *lock_path) {
    SCOPED(buffer_free) buffer_t lines = drift->lines;
    if (drift->count > MAX_NAMED)
        buffer_printf(&lines, "  and %zu more\n", drift->count - MAX_NAMED);
    return drift->count ? FAIL(CHECK_FAILED,
                               "this run has drifted from %s:\n%sUndo that, or run without "
                               "--locked to update the lock file",
                               lock_path, buffer_text(&lines))
                        : OK;
}
