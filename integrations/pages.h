/* Memory by the page. */
#ifndef INTEGRATIONS_PAGES_H
#define INTEGRATIONS_PAGES_H

#include <stdbool.h>
#include <stddef.h>

/* About how many bytes of buffers the process could fill without being killed or swapped. */
size_t pages_available(void);

/* Addresses with no memory behind them, which fault until they are opened; or NULL. */
char *pages_reserve_addresses(size_t size);

/* Zeroed memory, in huge pages where the system allows; or NULL. */
char *pages_allocate(size_t size);

/* For either kind. NULL is allowed. */
void pages_free(char *start, size_t size);

/* Makes the pages that the range touches readable and writable. */
bool pages_open(char *start, size_t size);

/* Gives back the memory of the pages that lie wholly in the range. They then read as zeros. */
void pages_discard(char *start, size_t size);

/* The same for those that only map a file's cached pages, and so will read as they did. */
void pages_unmap_cached(const void *start, size_t size);

#endif
