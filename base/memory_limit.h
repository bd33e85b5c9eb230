/* Living within ulimit -v and ulimit -d. */
#ifndef BASE_MEMORY_LIMIT_H
#define BASE_MEMORY_LIMIT_H

#include <stdbool.h>
#include <stddef.h>

/* Whether that much could be mapped now. */
bool has_room_for(size_t size);

bool memory_is_limited(void);

/* Keeps malloc from reserving most of a limit. Call it before any thread starts. */
void fit_malloc_to_limit(void);

/* Adds the limit to the failure's message, if there is one. */
void mention_memory_limit(void);

#endif
