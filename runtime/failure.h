/* Records the message that opscope_last_error() returns. */
#ifndef RUNTIME_FAILURE_H
#define RUNTIME_FAILURE_H

#include "runtime/opscope.h"

/* Exported only for libopscope-pack, whose earlier releases will go on calling it. */
OPSCOPE_API __attribute__((format(printf, 1, 2))) void opscope_set_error(const char *format, ...);

#define OPSCOPE_FAIL(status, ...) (opscope_set_error(__VA_ARGS__), (status))

#define OPSCOPE_TRY(call)                     \
    do {                                      \
        const opscope_status tried_ = (call); \
        if (tried_ != OPSCOPE_OK)             \
            return tried_;                    \
    } while (0)

#endif
