/* Support for running under ulimit -v and ulimit -d. */
#ifndef BASE_MEMORY_LIMIT_H
#define BASE_MEMORY_LIMIT_H

#include <stdbool.h>
#include <stddef.h>

/* Whether that much could be mapped now. */
bool can_allocate(size_t size);

/* Whether there is a limit, and so little of it left that a compiler may fail for that alone. */
bool is_near_memory_limit(void);

/* Under a limit, keeps malloc from reserving most of it. Compilers abort or crash when they run
 * out, so near the limit that becomes a message and SYSTEM_ERROR. Call it before any thread starts.
 * `json_head` is NULL, or the JSON to print before the quoted message and a closing brace. */
void adapt_to_memory_limit(const char *program_name, const char *json_head);

/* Adds the limit to the failure's message, if there is one. */
void mention_memory_limit(void);

#endif
