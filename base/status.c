/* The per-thread failure message. */
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[MESSAGE_SIZE];

const char *failure_message(void) {
    return message;
}

void set_failure_message(const char *format, ...) {
    char next[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next, sizeof next, format, arguments);
    va_end(arguments);
    memcpy(message, next, strlen(next) + 1);
}

status_t with_context(const char *context, status_t code) {
    return code == OK ? OK : FAIL(code, "%s: %s", context, message);
}

status_t status_from_runtime(opscope_status code) {
    if (code == OPSCOPE_OK)
        return OK;
    set_failure_message("%s", opscope_last_error());
    if (code == OPSCOPE_UNSUPPORTED)
        return UNAVAILABLE;
    return code == OPSCOPE_SYSTEM_ERROR ? SYSTEM_ERROR : BAD_INPUT;
}
