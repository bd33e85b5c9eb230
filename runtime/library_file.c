/* Finds and checks the files in a bundle's lib/. */
#include "runtime/library_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/checksum.h"
#include "runtime/failure.h"
#include "runtime/seal.h"

static bool is_kernel_library(const char *name) {
    const char *dot = strrchr(name, '.');
    return strncmp(name, KERNEL_LIBRARY_PREFIX, strlen(KERNEL_LIBRARY_PREFIX)) == 0 && dot &&
           strcmp(dot, KERNEL_LIBRARY_SUFFIX) == 0 &&
           strcmp(name, KERNEL_LIBRARY_PREFIX PACKER_NAME KERNEL_LIBRARY_SUFFIX) != 0;
}

opscope_status opscope_find_kernel_library(const char *folder, char file_name[NAME_MAX + 1]) {
    if (strlen(folder) + NAME_MAX + sizeof "/lib/" > PATH_MAX)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "the bundle's path is too long");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib", folder);
    DIR *directory = opendir(path);
    if (!directory)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE,
                            "%s is not a bundle or a kernel library: cannot open %s: %s", folder,
                            path, strerror(errno));
    int matches = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (!is_kernel_library(entry->d_name))
            continue;
        snprintf(file_name, NAME_MAX + 1, "%s", entry->d_name);
        matches++;
    }
    closedir(directory);
    if (matches != 1)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE,
                            "%s is not a bundle: it has %d files like lib/libopscope-NAME.so",
                            folder, matches);
    return OPSCOPE_OK;
}

/* Uses read(), because with mmap() a bad sector would be a signal. */
static uint8_t *read_to_end(int descriptor, size_t *size) {
    struct stat file_stat;
    uint8_t *bytes =
        fstat(descriptor, &file_stat) == 0 ? malloc((size_t)file_stat.st_size + 1) : NULL;
    if (!bytes)
        return NULL;
    ssize_t count = 1;
    for (*size = 0; count > 0 && *size < (size_t)file_stat.st_size; *size += (size_t)count) {
        count =
            TEMP_FAILURE_RETRY(read(descriptor, bytes + *size, (size_t)file_stat.st_size - *size));
        if (count < 0) {
            free(bytes);
            return NULL;
        }
    }
    bytes[*size] = '\0';
    return bytes;
}

/* The content and then a NUL, to be freed; or NULL, with errno set. */
static uint8_t *read_whole_file(const char *path, size_t *size) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return NULL;
    uint8_t *bytes = read_to_end(descriptor, size);
    const int error = errno;
    close(descriptor);
    errno = error;
    return bytes;
}

/* What follows the opening quote of the value of "lib/FILE_NAME", or NULL. Only the list of files
 * has such a key, and no file's name needs escaping, so this takes no JSON parser. */
static const char *find_listed_digest(const char *manifest, const char *file_name) {
    char key[NAME_MAX + sizeof "\"lib/\""];
    snprintf(key, sizeof key, "\"lib/%s\"", file_name);
    for (const char *at = manifest; (at = strstr(at, key));) {
        at += strlen(key);
        const size_t gap = strspn(at, ": \t\r\n");
        if (memchr(at, ':', gap) && at[gap] == '"')
            return at + gap + 1;
    }
    return NULL;
}

static bool differs_from_manifest(const char *folder, const char *file_name, const uint8_t *bytes,
                                  size_t size) {
    char path[PATH_MAX], digest[DIGEST_DIGITS + 1];
    snprintf(path, sizeof path, "%s/manifest.json", folder);
    char *manifest = (char *)read_whole_file(path, &(size_t){0});
    const char *listed = manifest ? find_listed_digest(manifest, file_name) : NULL;
    opscope_digest(bytes, size, digest);
    const bool differs = listed && strncmp(listed, digest, DIGEST_DIGITS) != 0;
    free(manifest);
    return differs;
}

opscope_status opscope_check_library(const char *folder, const char *file_name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib/%s", folder, file_name);
    size_t size;
    uint8_t *bytes = read_whole_file(path, &size);
    if (!bytes)
        return OPSCOPE_FAIL(errno == ENOMEM ? OPSCOPE_SYSTEM_ERROR : OPSCOPE_BAD_FILE,
                            "cannot read %s: %s", path, strerror(errno));
    const seal_state_t seal = opscope_seal_check(bytes, size);
    const bool has_changed =
        seal == SEAL_ABSENT && differs_from_manifest(folder, file_name, bytes, size);
    free(bytes);
    if (seal == SEAL_BROKEN)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%s is damaged; copy or generate it again", path);
    if (has_changed)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE,
                            "%s is damaged, or was changed; copy or generate it again, or if you "
                            "changed it, take its line out of manifest.json",
                            path);
    return OPSCOPE_OK;
}
