/* The C compiler for sources that are only data: a library's table, and a GPU's modules. It is
 * clang if that is installed, and otherwise cc, so that a GPU's library needs nothing of LLVM. */
#ifndef JIT_CPU_DATA_COMPILER_H
#define JIT_CPU_DATA_COMPILER_H

#include "gen/generator.h"

/* UNAVAILABLE unless there is one, and it works. */
status_t data_compiler_try(void);

/* For a cache key. */
status_t data_compiler_identify(digest_t *out);

/* The source must include no header. Only clang compiles for a family other than the host's. */
status_t data_compiler_run(const buffer_t *source, const cpu_family_t *family, buffer_t *object);

#endif
