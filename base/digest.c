/* Digests, by xxHash. */
#include "base/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

digest digest_of(const void *bytes, size_t size) {
    const XXH128_hash_t hash = XXH3_128bits(bytes, size);
    digest out;
    snprintf(out.hex, sizeof out.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return out;
}

digest digest_with(digest before, const void *bytes, size_t size) {
    const digest pair[] = {before, digest_of(bytes, size)};
    return digest_of(pair, sizeof pair);
}

digest digest_with_text(digest before, const char *text) {
    return digest_with(before, text, strlen(text));
}
