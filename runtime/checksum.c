/* Apart from its reader, so that libopscope-pack can have a copy. */
#include "runtime/weights_file.h"

#define XXH_INLINE_ALL /* the runtime links nothing but libc */
#include <xxhash.h>

uint64_t opscope_checksum(const void *bytes, size_t size) {
    return XXH3_64bits(bytes, size);
}
