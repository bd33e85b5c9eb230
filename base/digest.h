/* 128-bit content hashes, for names and cache keys. They guard against accidents, not attackers. */
#ifndef BASE_DIGEST_H
#define BASE_DIGEST_H

#include <stddef.h>

typedef struct {
    char hex[33];
} digest;

digest digest_of(const void *bytes, size_t size);

/* The digest of `before` followed by more content. Field boundaries count. */
digest digest_with(digest before, const void *bytes, size_t size);
digest digest_with_text(digest before, const char *text);

#endif
