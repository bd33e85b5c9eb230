/* The per-thread error message. */
#include "runtime/failure.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[1024];

void opscope_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

const char *opscope_last_error(void) {
    return message;
}
