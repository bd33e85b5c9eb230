/* Why a module was refused, or a kernel stopped. The driver turns the kind into a CUresult. */
#ifndef PTXSIM_FAILURE_H
#define PTXSIM_FAILURE_H

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum { MESSAGE_SIZE = 768 };

typedef enum {
    FAILURE_NONE,
    FAILURE_NO_MEMORY,
    FAILURE_BAD_PTX,
    FAILURE_NEWER_PTX,
    FAILURE_NEWER_TARGET,
    FAILURE_BOUNDS,
    FAILURE_ALIGNMENT,
    FAILURE_UNINITIALIZED,
    FAILURE_RACE,
    FAILURE_BLOCK_RACE,
    FAILURE_UNDEFINED, /* operands for which the ISA promises nothing */
    FAILURE_DEADLOCK,
    FAILURE_TRAP,
} failure_kind_t;

typedef struct {
    failure_kind_t kind;
    char message[MESSAGE_SIZE];
} failure_t;

#endif
