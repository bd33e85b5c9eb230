/* Hashes, by xxHash. libopscope-pack and the Python package each have a copy. */
#include "runtime/checksum.h"

#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL /* the runtime links nothing but libc */
#include <xxhash.h>

uint64_t opscope_checksum(const void *bytes, size_t size) {
    return XXH3_64bits(bytes, size);
}

void opscope_digest(const void *bytes, size_t size, char hex[DIGEST_DIGITS + 1]) {
    const XXH128_hash_t hash = XXH3_128bits(bytes, size);
    snprintf(hex, DIGEST_DIGITS + 1, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}
