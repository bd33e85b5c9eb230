/* Makes the built-in library from the table of tiles. */
#ifndef BUILTIN_GENERATE_H
#define BUILTIN_GENERATE_H

#include "pipeline/tuning_context.h"

/* Compiles every signature's plans for each of the context's architectures, verifies those that can
 * run here, and writes them as a kernel library. Does nothing if the folder has just those. */
status_t builtin_generate(tuning_context_t *context, json_t *tiles, const char *folder);

#endif
