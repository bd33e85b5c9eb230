/* Maps and validates a packed-weights file. */
#include "runtime/weights_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/failure.h"

static const char in_memory[] = "the block of memory";

static bool holds(const weights_file_t *file, uint64_t offset, uint64_t size) {
    return offset % WEIGHTS_ALIGNMENT == 0 && offset <= file->size && size <= file->size - offset;
}

static bool record_is_valid(const weights_file_t *file, const weights_record_t *record,
                            uint64_t directory_size) {
    const uint64_t strings[] = {record->name,        record->format, record->storage,
                                record->activations, record->layout, record->signature};
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++)
        if (strings[i] >= directory_size)
            return false;
    return holds(file, record->data_offset, record->data_size);
}

static opscope_status report_damage(const char *path) {
    return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%s is damaged; copy or generate it again", path);
}

static opscope_status validate_data(const char *path, const weights_file_t *file) {
    for (const weights_record_t *record = file->records; record < file->records + file->count;
         record++)
        if (opscope_checksum(file->bytes + record->data_offset, record->data_size) !=
            record->data_checksum)
            return report_damage(path);
    return OPSCOPE_OK;
}

static opscope_status validate_directory(const char *path, weights_file_t *file) {
    const weights_header_t *header = (const weights_header_t *)file->bytes;
    if (memcmp(header->magic, WEIGHTS_MAGIC, sizeof header->magic) != 0)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%s is not a bundle's weights file", path);
    if (header->version > WEIGHTS_VERSION)
        return OPSCOPE_FAIL(OPSCOPE_TOO_NEW,
                            "%s has version %u and this libopscope reads up to %d; upgrade it",
                            path, header->version, WEIGHTS_VERSION);
    if (!holds(file, header->directory_offset, header->directory_size))
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%s is truncated; copy or generate it again", path);

    const uint8_t *directory = file->bytes + header->directory_offset;
    const uint64_t size = header->directory_size;
    bool is_valid = header->version > 0 && header->record_size == sizeof(weights_record_t) &&
                    size > 0 && directory[size - 1] == '\0' &&
                    header->record_count <= size / sizeof(weights_record_t) &&
                    opscope_checksum(directory, size) == header->directory_checksum;
    file->records = (const weights_record_t *)directory;
    file->count = header->record_count;
    /* The first string follows the last record, which ties the count to the checksum. */
    is_valid = is_valid && file->count > 0 &&
               file->records[0].name == file->count * sizeof(weights_record_t);
    for (size_t i = 0; is_valid && i < file->count; i++)
        is_valid = record_is_valid(file, &file->records[i], size);
    return is_valid ? OPSCOPE_OK : report_damage(path);
}

static opscope_status map(const char *path, int descriptor, weights_file_t *file) {
    struct stat file_stat;
    if (fstat(descriptor, &file_stat) != 0 || !S_ISREG(file_stat.st_mode))
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%s is not a file", path);
    if ((size_t)file_stat.st_size < sizeof(weights_header_t))
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%s is truncated; copy or generate it again", path);
    void *bytes = mmap(NULL, (size_t)file_stat.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "cannot map %s: %s", path, strerror(errno));
    *file = (weights_file_t){.bytes = bytes, .size = (size_t)file_stat.st_size, .is_mapped = true};
    return OPSCOPE_OK;
}

opscope_status opscope_weights_open(const char *path, weights_file_t *file) {
    *file = (weights_file_t){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "cannot open %s: %s", path, strerror(errno));
    opscope_status status = map(path, descriptor, file);
    close(descriptor);
    if (status == OPSCOPE_OK)
        status = validate_directory(path, file);
    if (status == OPSCOPE_OK)
        status = validate_data(path, file);
    if (status != OPSCOPE_OK)
        opscope_weights_close(file);
    return status;
}

opscope_status opscope_weights_read_directory(const void *bytes, size_t size,
                                              weights_file_t *file) {
    *file = (weights_file_t){.bytes = bytes, .size = size};
    if ((uintptr_t)bytes % WEIGHTS_ALIGNMENT)
        return OPSCOPE_FAIL(
            OPSCOPE_INVALID_ARGUMENT,
            "weights in memory must begin at a multiple of %d bytes; see aligned_alloc",
            WEIGHTS_ALIGNMENT);
    if (size < sizeof(weights_header_t))
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%zu bytes are too few to be packed weights", size);
    return validate_directory(in_memory, file);
}

opscope_status opscope_weights_borrow(const void *bytes, size_t size, weights_file_t *file) {
    OPSCOPE_TRY(opscope_weights_read_directory(bytes, size, file));
    return validate_data(in_memory, file);
}

void opscope_weights_close(weights_file_t *file) {
    if (file->is_mapped)
        munmap((void *)file->bytes, file->size);
    *file = (weights_file_t){0};
}
