/* Packed weights that go straight to a file. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "weights/layout/packed_file.h"

static status_t write_failure(const weights_writer_t *writer) {
    return FAIL(SYSTEM_ERROR, "cannot write %s: %s", writer->name.text, strerror(errno));
}

static status_t write_file_at(weights_writer_t *writer, size_t offset, const void *bytes,
                              size_t size) {
    if (lseek(writer->descriptor, (off_t)offset, SEEK_SET) < 0 ||
        !write_fully(writer->descriptor, bytes, size))
        return write_failure(writer);
    return OK;
}

status_t weights_writer_open(const char *name, weights_writer_t *out) {
    *out = (weights_writer_t){.write_at = write_file_at};
    TRY(path_printf(&out->name, "%s", name));
    out->descriptor = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    out->is_open = out->descriptor >= 0;
    return out->is_open ? OK : write_failure(out);
}

status_t weights_writer_finish(weights_writer_t *writer) {
    TRY(weights_writer_add_directory(writer));
    writer->is_open = false;
    return close(writer->descriptor) == 0 ? OK : write_failure(writer);
}

void weights_writer_free(weights_writer_t *writer) {
    if (writer->is_open)
        close(writer->descriptor);
    writer->is_open = false;
    free(writer->written);
}
