/* The tools that link objects, for the host's CPU family or another. */
#ifndef JIT_CPU_LINKER_H
#define JIT_CPU_LINKER_H

#include "base/files.h"

typedef enum { LINKER, OBJECT_COPIER, ARCHIVER } link_tool_t;

/* Finds binutils' tool, which serves only the host's family, or LLVM's, which serves any. A missing
 * tool is UNAVAILABLE. */
status_t link_tool_find(link_tool_t tool, bool from_llvm, path_t *out);

/* arguments[0] is left for the program. `output` may be NULL. */
status_t link_tool_run(link_tool_t tool, bool from_llvm, const char **arguments, buffer_t *output);

#endif
