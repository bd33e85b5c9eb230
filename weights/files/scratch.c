/* Writes to nameless files that are mapped beforehand. With write(), a full disk is an error, where
 * a store to the mapping would raise SIGBUS. */
#include "weights/files/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIN_CAPACITY = 32 << 20, ALIGNMENT = 64 };

static status_t cannot_expand(const scratch_t *scratch) {
    return FAIL(SYSTEM_ERROR, "cannot expand it in %s: %s; set TMPDIR to a folder with room",
                scratch->place, strerror(errno));
}

/* /tmp is often held in memory, and /var/tmp is not. */
static status_t create_on_disk(scratch_t *scratch) {
    const char *folder = getenv("TMPDIR");
    scratch->place = folder && *folder ? folder : "/var/tmp";
    path_t name;
    TRY(path_printf(&name, "%s/opscope-XXXXXX", scratch->place));
    scratch->descriptor = mkostemp(name.text, O_CLOEXEC);
    if (scratch->descriptor >= 0)
        unlink(name.text);
    return OK;
}

static status_t begin_file(tensor_file_t *file, size_t capacity) {
    scratch_t *scratch = &file->scratch;
    const bool is_first = !scratch->bytes;
    if (!is_first)
        close(scratch->descriptor);
    *scratch = (scratch_t){.place = "memory", .total = scratch->total};
    if (is_first && capacity == MIN_CAPACITY)
        scratch->descriptor = memfd_create("tensors", MFD_CLOEXEC);
    else
        TRY(create_on_disk(scratch));
    if (scratch->descriptor < 0)
        return cannot_expand(scratch);
    void *bytes = mmap(NULL, capacity, PROT_READ, MAP_SHARED, scratch->descriptor, 0);
    if (bytes == MAP_FAILED) {
        const status_t status = cannot_expand(scratch);
        close(scratch->descriptor);
        return status;
    }
    scratch->bytes = bytes;
    scratch->capacity = capacity;
    return tensor_file_adopt_map(file, (mapped_file_t){bytes, capacity});
}

status_t scratch_reserve(tensor_file_t *file, size_t size, const uint8_t **bytes) {
    scratch_t *scratch = &file->scratch;
    if (size > MAX_EXPANDED_BYTES - scratch->total)
        return FAIL(BAD_INPUT, "it expands past the limit of %zu bytes; save it as safetensors",
                    MAX_EXPANDED_BYTES);
    scratch->total += size;
    if (!scratch->bytes || size > scratch->capacity - scratch->used)
        TRY(begin_file(file, max_size(round_up(size, ALIGNMENT), MIN_CAPACITY)));
    if (lseek(scratch->descriptor, (off_t)scratch->used, SEEK_SET) < 0)
        return cannot_expand(scratch);
    *bytes = scratch->bytes + scratch->used;
    scratch->used += round_up(size, ALIGNMENT);
    return OK;
}

status_t scratch_write(tensor_file_t *file, const void *bytes, size_t size) {
    return write_fully(file->scratch.descriptor, bytes, size) ? OK : cannot_expand(&file->scratch);
}
