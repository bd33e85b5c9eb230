/* Reads zip archives through libzip. */
#include "weights/files/zip_archive.h"

#include <string.h>

#include "weights/files/scratch.h"

enum { MAX_EXTENSION_LENGTH = 4, SAMPLE_BYTES = 4096 };

bool zip_matches(const mapped_file_t *map) {
    return map->size >= 4 &&
           (memcmp(map->bytes, "PK\3\4", 4) == 0 || memcmp(map->bytes, "PK\5\6", 4) == 0);
}

/* libzip has no call that says where a member's bytes are, but a source of our own sees it read
 * them. */
static zip_int64_t mapped_zip_source(void *context, void *data, zip_uint64_t length,
                                     zip_source_cmd_t command) {
    zip_archive_t *archive = context;
    zip_int64_t offset;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = archive->map->size};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_READ:
        length = min_size(length, archive->map->size - archive->position);
        memcpy(data, archive->map->bytes + archive->position, length);
        archive->position += length;
        return (zip_int64_t)length;
    case ZIP_SOURCE_SEEK:
        offset = zip_source_seek_compute_offset(archive->position, archive->map->size, data, length,
                                                &archive->error);
        if (offset < 0)
            return -1;
        archive->position = (size_t)offset;
        return 0;
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)archive->position;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->error, data, length);
    default:
        return 0;
    }
}

static status_t refuse(zip_error_t *error) {
    return FAIL(BAD_INPUT, "the archive is truncated or corrupt (%s); save or download it again",
                zip_error_strerror(error));
}

/* Before anything is expanded, and no member is then read past the size that it declares. Members
 * may share their bytes, so their sum is compared with the whole archive. */
static status_t check_members(const zip_archive_t *archive) {
    size_t total = 0, compressed = 0;
    for (size_t i = 0; i < archive->count; i++) {
        zip_stat_t info;
        if (zip_stat_index(archive->zip, i, 0, &info) != 0)
            return refuse(zip_get_error(archive->zip));
        const size_t length = max_size(strlen(info.name), MAX_EXTENSION_LENGTH);
        TRY(require_name_within_limit(info.name, length - MAX_EXTENSION_LENGTH));
        TRY(count_expansion(&total, info.size, archive->map->size));
        compressed += info.comp_method == ZIP_CM_STORE ? 0 : info.size;
    }
    if (compressed > MAX_EXPANDED_BYTES)
        return FAIL(BAD_INPUT, "it expands past the limit of %zu bytes; save it uncompressed",
                    MAX_EXPANDED_BYTES);
    return OK;
}

status_t zip_archive_open(const mapped_file_t *map, zip_archive_t *out) {
    *out = (zip_archive_t){.map = map};
    zip_source_t *source = zip_source_function_create(mapped_zip_source, out, &out->error);
    out->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &out->error) : NULL;
    if (!out->zip) {
        zip_source_free(source);
        return refuse(&out->error);
    }
    out->count = (size_t)zip_get_num_entries(out->zip, 0);
    TRY(require_tensor_count_within_limit(out->count));
    TRY(check_members(out));
    out->chunk = malloc(ZIP_HEAD_BYTES);
    return out->chunk ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

void zip_archive_close(zip_archive_t *archive) {
    if (archive->zip)
        zip_discard(archive->zip);
    zip_error_fini(&archive->error);
    free(archive->chunk);
}

/* Opening the archive showed that this succeeds. */
static zip_stat_t member_info(const zip_archive_t *archive, size_t index) {
    zip_stat_t info;
    zip_stat_index(archive->zip, index, 0, &info);
    return info;
}

const char *zip_member_name(const zip_archive_t *archive, size_t index) {
    return member_info(archive, index).name;
}

size_t zip_member_size(const zip_archive_t *archive, size_t index) {
    return member_info(archive, index).size;
}

size_t zip_find_member(const zip_archive_t *archive, const char *name) {
    return (size_t)zip_name_locate(archive->zip, name, 0);
}

static void close_stream(zip_file_t **stream) {
    if (*stream)
        zip_fclose(*stream);
}

static status_t open_stream(zip_archive_t *archive, size_t index, zip_file_t **stream) {
    *stream = zip_fopen_index(archive->zip, index, 0);
    return *stream ? OK
                   : FAIL(BAD_INPUT, "it cannot be unpacked (%s); save the archive again",
                          zip_strerror(archive->zip));
}

/* Fills the chunk with up to `wanted` bytes. */
static status_t read_chunk(zip_archive_t *archive, zip_file_t *stream, size_t wanted,
                           size_t *size) {
    wanted = min_size(wanted, ZIP_HEAD_BYTES);
    zip_int64_t count = 1;
    for (*size = 0; *size < wanted && count > 0; *size += (size_t)count)
        if ((count = zip_fread(stream, archive->chunk + *size, wanted - *size)) < 0)
            return refuse(zip_file_get_error(stream));
    return OK;
}

/* `left` is what the member has still to give. One byte more is asked for, because libzip checks
 * the CRC only when it meets the end. */
static status_t read_declared(zip_archive_t *archive, zip_file_t *stream, size_t left,
                              size_t *size) {
    TRY(read_chunk(archive, stream, left + 1, size));
    if (*size != min_size(left, ZIP_HEAD_BYTES))
        return FAIL(BAD_INPUT, "it is %s than the archive says; save or download that again",
                    *size > left ? "longer" : "shorter");
    return OK;
}

status_t zip_member_head(zip_archive_t *archive, size_t index, mapped_file_t *out) {
    SCOPED(close_stream) zip_file_t *stream = NULL;
    TRY(open_stream(archive, index, &stream));
    out->bytes = archive->chunk;
    return read_declared(archive, stream, zip_member_size(archive, index), &out->size);
}

/* Where a stored member is in the mapping, given that the chunk was just read from its start. NULL
 * if it cannot be used from there. */
static const uint8_t *find_in_place(const zip_archive_t *archive, const zip_stat_t *info,
                                    size_t chunk_size) {
    const size_t start = archive->position - chunk_size;
    const bool is_usable = info->comp_method == ZIP_CM_STORE && info->comp_size == info->size &&
                           chunk_size <= archive->position &&
                           info->size <= archive->map->size - start &&
                           memcmp(archive->map->bytes + start, archive->chunk, chunk_size) == 0;
    return is_usable ? archive->map->bytes + start : NULL;
}

status_t zip_member_bytes(zip_archive_t *archive, size_t index, tensor_file_t *file,
                          mapped_file_t *out) {
    const zip_stat_t info = member_info(archive, index);
    SCOPED(close_stream) zip_file_t *stream = NULL;
    TRY(open_stream(archive, index, &stream));
    size_t size;
    TRY(read_chunk(archive, stream, min_size(info.size, SAMPLE_BYTES), &size));
    *out = (mapped_file_t){find_in_place(archive, &info, size), info.size};
    const bool is_expanded = !out->bytes;
    if (!is_expanded && info.crc == 0) /* torch.save can be told to leave CRCs out */
        return OK;
    if (is_expanded)
        TRY(scratch_reserve(file, info.size, &out->bytes));
    size_t done = 0;
    do {
        if (is_expanded)
            TRY(scratch_write(file, archive->chunk, size));
        done += size;
        TRY(read_declared(archive, stream, info.size - done, &size));
    } while (size > 0);
    return OK;
}
