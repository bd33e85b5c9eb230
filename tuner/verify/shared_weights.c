/* Packs into a file in memory, and maps it between guard pages. */
#include "tuner/verify/shared_weights.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/process.h"
#include "device/device.h"

/* The file is whole pages, and the weights end with it. */
static size_t file_size(size_t size) {
    return round_up(size, page_size());
}

static char *file_start(const buffer_t *view) {
    return view->data + view->size - file_size(view->size);
}

static status_t mapping_failure(size_t size) {
    return FAIL(SYSTEM_ERROR, "cannot map %zu bytes of weights: %s", size, strerror(errno));
}

static status_t map_guarded(int descriptor, size_t size, int protection, int sharing,
                            buffer_t *view) {
    const size_t page = page_size(), usable = file_size(size);
    char *reserved = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return mapping_failure(size);
    *view = (buffer_t){.data = reserved + page + usable - size, .size = size};
    if (mmap(reserved + page, usable, protection, sharing | MAP_FIXED, descriptor, 0) != MAP_FAILED)
        return OK;
    const status_t outcome = mapping_failure(size);
    shared_weights_unmap(view);
    return outcome;
}

void shared_weights_unmap(buffer_t *view) {
    if (view->data)
        munmap(file_start(view) - page_size(), file_size(view->size) + 2 * page_size());
    *view = (buffer_t){0};
}

status_t shared_weights_map(int descriptor, size_t size, buffer_t *view) {
    const status_t outcome = map_guarded(descriptor, size, PROT_READ, MAP_PRIVATE, view);
    close(descriptor);
    return outcome;
}

static status_t fill(const packer_t *packer, const encoded_t *tensor, int descriptor,
                     buffer_t *view) {
    const size_t size = packed_size(packer, &tensor->format, tensor->rows, tensor->cols);
    if (ftruncate(descriptor, (off_t)file_size(size)) != 0)
        return mapping_failure(size);
    TRY(map_guarded(descriptor, size, PROT_READ | PROT_WRITE, MAP_SHARED, view));
    memset(file_start(view), POISON, file_size(size) - size);
    TRY(pack_into(packer, tensor, (uint8_t *)view->data));
    return mprotect(file_start(view), file_size(size), PROT_READ) == 0 ? OK : mapping_failure(size);
}

status_t shared_weights_pack(const packer_t *packer, const encoded_t *tensor, buffer_t *view,
                             int *descriptor) {
    memory_file_t file;
    TRY(memory_file_create(NULL, 0, &file));
    *descriptor = file.descriptor;
    const status_t outcome = fill(packer, tensor, *descriptor, view);
    if (outcome != OK) {
        shared_weights_unmap(view);
        close(*descriptor);
    }
    return outcome;
}

void shared_weights_release(buffer_t *view, int descriptor) {
    if (!view->data)
        return;
    shared_weights_unmap(view);
    const int ignored = ftruncate(descriptor, 0); /* or else it goes with the last mapping */
    (void)ignored;
    close(descriptor);
}
