/* Errors travel up as a status, which is also the program's exit code, and a per-thread message
 * that names the cause and the remedy. */
#ifndef BASE_STATUS_H
#define BASE_STATUS_H

#include "runtime/opscope.h"

typedef enum {
    OK = 0,
    CHECK_FAILED = 1, /* verification or a baseline check */
    BAD_INPUT = 2,
    UNAVAILABLE = 3, /* a toolchain or device */
    SYSTEM_ERROR = 4
} status_t;

enum { MESSAGE_SIZE = 4096 };

const char *failure_message(void);

/* The arguments may include failure_message(), to put context around it. */
__attribute__((format(printf, 1, 2))) void set_failure_message(const char *format, ...);

#define FAIL(code, ...) (set_failure_message(__VA_ARGS__), (status_t)(code))

#define TRY(call)                       \
    do {                                \
        const status_t tried_ = (call); \
        if (tried_ != OK)               \
            return tried_;              \
    } while (0)

/* Puts "context: " before the message if `code` is a failure, and returns `code`. */
status_t with_context(const char *context, status_t code);

/* Converts the result of a libopscope call, and copies its error message. */
status_t status_from_runtime(opscope_status code);

#endif
