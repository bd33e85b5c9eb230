/* The tools that link objects, for this host's family or another. */
#ifndef JIT_CPU_LINKER_H
#define JIT_CPU_LINKER_H

#include "base/files.h"

typedef enum { LINKER, OBJECT_COPIER, ARCHIVER } link_tool_t;

/* binutils', which serve only the host's family, or LLVM's, which serve any. One that is absent is
 * UNAVAILABLE. */
status_t link_tool_find(link_tool_t tool, bool from_llvm, path_t *out);

/* arguments[0] is left for the program. `output` may be NULL. */
status_t link_tool_run(link_tool_t tool, bool from_llvm, const char **arguments, buffer_t *output);

#endif
