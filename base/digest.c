/* Digests, by xxHash. */
#include "base/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

digest_t digest_of(const void *bytes, size_t size) {
    const XXH128_hash_t hash = XXH3_128bits(bytes, size);
    digest_t out;
    snprintf(out.hex, sizeof out.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return out;
}

digest_t digest_with(digest_t before, const void *bytes, size_t size) {
    const digest_t pair[] = {before, digest_of(bytes, size)};
    return digest_of(pair, sizeof pair);
}

digest_t digest_with_text(digest_t before, const char *text) {
    return digest_with(before, text, strlen(text));
}
