/* Reads .npz through libzip. */
#include "weights/files/npz.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zip.h>

#include "weights/files/npy.h"

enum { CHUNK = MAX_NPY_HEADER_BYTES, MAX_IN_MEMORY = 32 << 20, ALIGNMENT = 64 };

/* Where a member's .npy is; one that is no array has no size. */
typedef struct {
    bool is_expanded;
    size_t start, size;
} member_t;

typedef struct {
    const mapped_file_t *map;
    size_t position; /* of libzip's next read */
    zip_error_t error;
    zip_t *zip;
    size_t count, compressed_members_size; /* as they say that they expand */
    member_t *members;
    uint8_t *chunk;
    struct {
        const char *place;
        int descriptor;
        size_t size;
    } expanded;
} archive_t;

static void archive_close(archive_t *archive) {
    if (archive->zip)
        zip_discard(archive->zip);
    if (archive->expanded.descriptor >= 0)
        close(archive->expanded.descriptor);
    zip_error_fini(&archive->error);
    free(archive->members);
    free(archive->chunk);
}

bool npz_matches(const mapped_file_t *map) {
    return map->size >= 4 &&
           (memcmp(map->bytes, "PK\3\4", 4) == 0 || memcmp(map->bytes, "PK\5\6", 4) == 0);
}

/* libzip has no call that says where a member's bytes are, but a source of our own sees it read
 * them. */
static zip_int64_t mapped_zip_source(void *context, void *data, zip_uint64_t length,
                                     zip_source_cmd_t command) {
    archive_t *archive = context;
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

static size_t length_less_extension(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ".npy") == 0 ? (size_t)(dot - name) : strlen(name);
}

/* Before anything is expanded, and no member is then read past the size that it declares. Members
 * may share their bytes, so their sum is compared with the whole archive. */
static status_t check_expansion(archive_t *archive) {
    const size_t max_size_expanded =
        max_size(archive->map->size * MAX_EXPANSION_RATIO, MAX_IN_MEMORY);
    for (size_t i = 0, total = 0; i < archive->count; i++) {
        zip_stat_t info;
        if (zip_stat_index(archive->zip, i, 0, &info) != 0)
            return refuse(zip_get_error(archive->zip));
        TRY(require_name_within_limit(info.name, length_less_extension(info.name)));
        if (info.size > max_size_expanded - total)
            return FAIL(BAD_INPUT,
                        "it expands past the limit of %d times its size; save it with numpy.savez "
                        "or numpy.savez_compressed",
                        MAX_EXPANSION_RATIO);
        total += info.size;
        archive->compressed_members_size += info.comp_method == ZIP_CM_STORE ? 0 : info.size;
    }
    if (archive->compressed_members_size > MAX_EXPANDED_BYTES)
        return FAIL(BAD_INPUT,
                    "it expands past the limit of %zu bytes; save it with numpy.savez, which does "
                    "not compress",
                    MAX_EXPANDED_BYTES);
    return OK;
}

static status_t open_zip(archive_t *archive) {
    zip_source_t *source = zip_source_function_create(mapped_zip_source, archive, &archive->error);
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &archive->error) : NULL;
    if (!archive->zip) {
        zip_source_free(source);
        return refuse(&archive->error);
    }
    archive->count = (size_t)zip_get_num_entries(archive->zip, 0);
    TRY(require_tensor_count_within_limit(archive->count));
    TRY(check_expansion(archive));
    TRY(ALLOCATE(archive->members, archive->count));
    return ALLOCATE(archive->chunk, CHUNK);
}

static status_t cannot_expand(const archive_t *archive) {
    return FAIL(SYSTEM_ERROR,
                "cannot expand the archive in %s: %s; set TMPDIR to a folder with room, or save it "
                "with numpy.savez, which does not compress",
                archive->expanded.place, strerror(errno));
}

/* /tmp is often held in memory, and /var/tmp is not. */
static status_t create_expanded_file(archive_t *archive) {
    if (archive->compressed_members_size <= MAX_IN_MEMORY) {
        archive->expanded.place = "memory";
        archive->expanded.descriptor = memfd_create("npz", MFD_CLOEXEC);
    } else {
        const char *folder = getenv("TMPDIR");
        archive->expanded.place = folder && *folder ? folder : "/var/tmp";
        path_t name;
        TRY(path_printf(&name, "%s/opscope-XXXXXX", archive->expanded.place));
        archive->expanded.descriptor = mkostemp(name.text, O_CLOEXEC);
        if (archive->expanded.descriptor >= 0)
            unlink(name.text);
    }
    return archive->expanded.descriptor >= 0 ? OK : cannot_expand(archive);
}

static status_t expand(archive_t *archive, size_t offset, size_t size) {
    if (archive->expanded.descriptor < 0)
        TRY(create_expanded_file(archive));
    if (lseek(archive->expanded.descriptor, (off_t)offset, SEEK_SET) < 0 ||
        !write_fully(archive->expanded.descriptor, archive->chunk, size))
        return cannot_expand(archive);
    archive->expanded.size = offset + size;
    return OK;
}

static void close_stream(zip_file_t **stream) {
    if (*stream)
        zip_fclose(*stream);
}

/* `left` is what the member has still to give. One byte more is asked for, because libzip checks
 * the CRC only when it meets the end. */
static status_t read_chunk(archive_t *archive, zip_file_t *stream, size_t left, size_t *size) {
    const size_t requested_size = min_size(CHUNK, left + 1);
    zip_int64_t count = 1;
    for (*size = 0; *size < requested_size && count > 0; *size += (size_t)count)
        if ((count = zip_fread(stream, archive->chunk + *size, requested_size - *size)) < 0)
            return refuse(zip_file_get_error(stream));
    if (*size > left)
        return FAIL(BAD_INPUT, "it is longer than the archive says; save or download that again");
    return OK;
}

/* Whether the chunk that was just read begins `size` bytes that can be used from the mapping. */
static bool is_usable_in_place(const archive_t *archive, size_t chunk_size, size_t size) {
    const size_t start = archive->position - chunk_size;
    return chunk_size <= archive->position && size <= archive->map->size - start &&
           memcmp(archive->map->bytes + start, archive->chunk, chunk_size) == 0;
}

static status_t wrong_size(const member_t *member) {
    return FAIL(
        BAD_INPUT,
        "it does not hold the %zu bytes that its .npy header declares; save the archive again",
        member->size);
}

/* Of an array whose type is not supported, only the header is kept. */
static status_t locate(archive_t *archive, const zip_stat_t *info, member_t *out) {
    SCOPED(close_stream) zip_file_t *stream = zip_fopen_index(archive->zip, info->index, 0);
    if (!stream)
        return FAIL(BAD_INPUT, "it cannot be unpacked (%s); save the archive with numpy.savez",
                    zip_strerror(archive->zip));
    size_t size;
    TRY(read_chunk(archive, stream, info->size, &size));
    const mapped_file_t head = {archive->chunk, size};
    if (!npy_matches(&head))
        return OK;
    bool is_whole;
    TRY(npy_declared_size(&head, &out->size, &is_whole));
    if (is_whole && out->size != info->size)
        return wrong_size(out);
    out->is_expanded =
        info->comp_method != ZIP_CM_STORE || !is_usable_in_place(archive, size, out->size);
    out->start =
        out->is_expanded ? round_up(archive->expanded.size, ALIGNMENT) : archive->position - size;
    if (!is_whole)
        return out->is_expanded ? expand(archive, out->start, out->size) : OK;
    size_t done = 0;
    while (size > 0) {
        if (out->is_expanded)
            TRY(expand(archive, out->start + done, size));
        done += size;
        TRY(read_chunk(archive, stream, out->size - done, &size));
    }
    return done == out->size ? OK : wrong_size(out);
}

static status_t map_expanded(const archive_t *archive, tensor_file_t *file, mapped_file_t *out) {
    *out = (mapped_file_t){0};
    if (archive->expanded.size == 0)
        return OK;
    void *bytes =
        mmap(NULL, archive->expanded.size, PROT_READ, MAP_SHARED, archive->expanded.descriptor, 0);
    if (bytes == MAP_FAILED)
        return cannot_expand(archive);
    *out = (mapped_file_t){bytes, archive->expanded.size};
    return tensor_file_adopt_map(file, *out);
}

static status_t add_member(const member_t *member, const char *name, const mapped_file_t *holder,
                           tensor_file_t *file) {
    const size_t length = length_less_extension(name);
    if (member->size == 0 && name[length])
        return FAIL(BAD_INPUT, "it is not a .npy file; save the archive again");
    if (member->size == 0)
        return tensor_file_add(file, name, &(stored_tensor_t){.type_name = "'not an array'"});
    AUTO_FREE char *stem = strndup(name, length);
    if (!stem)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return npy_read(&(mapped_file_t){holder->bytes + member->start, member->size}, stem, file);
}

/* Some of the arrays that make up a sparse matrix are matrices themselves. */
static status_t refuse_sparse(const tensor_file_t *file) {
    const stored_tensor_t *layout = tensor_file_find(file, "format");
    const bool has_layout = (layout && layout->type.kind == DTYPE_UNSUPPORTED) ||
                            tensor_file_find(file, "indptr") || tensor_file_find(file, "coords");
    if (has_layout && tensor_file_find(file, "shape") && tensor_file_find(file, "data"))
        return FAIL(BAD_INPUT, "this is a SciPy sparse matrix; save it dense, with "
                               "numpy.save(NAME, scipy.sparse.load_npz(PATH).toarray())");
    return OK;
}

status_t npz_read(const mapped_file_t *map, tensor_file_t *file) {
    SCOPED(archive_close) archive_t archive = {.map = map, .expanded.descriptor = -1};
    TRY(open_zip(&archive));
    for (size_t i = 0; i < archive.count; i++) {
        zip_stat_t info;
        if (zip_stat_index(archive.zip, i, 0, &info) != 0)
            return refuse(zip_get_error(archive.zip));
        TRY(with_context(info.name, locate(&archive, &info, &archive.members[i])));
    }
    mapped_file_t expanded;
    TRY(map_expanded(&archive, file, &expanded));
    file->has_names = true;
    for (size_t i = 0; i < archive.count; i++) {
        const member_t *member = &archive.members[i];
        const char *name = zip_get_name(archive.zip, i, 0);
        TRY(with_context(name,
                         add_member(member, name, member->is_expanded ? &expanded : map, file)));
    }
    return refuse_sparse(file);
}
