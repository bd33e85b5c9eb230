/* 128-bit content hashes, for names and cache keys. They guard against accidents, not attackers. */
#ifndef BASE_DIGEST_H
#define BASE_DIGEST_H

#include <stddef.h>

typedef struct {
    char hex[33];
} digest_t;

digest_t digest_of(const void *bytes, size_t size);

/* The digest of `before` followed by more content. "ab" then "c" differs from "a" then "bc". */
digest_t digest_with(digest_t before, const void *bytes, size_t size);
digest_t digest_with_text(digest_t before, const char *text);

#endif
