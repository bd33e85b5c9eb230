/* PyTorch's checkpoints, as far as the rows' values.
 *
 * An input is an archive's members with "\n@@" between them, each a line with its name and then its
 * bytes. They are zipped here, so that a pickle can change and leave the archive sound. The target
 * `tensors` changes archives themselves. */
#include <stdio.h>
#include <zip.h>

#include "base/log.h"
#include "tests/fuzz/models.h"

#define CHECKPOINT "model.pt"

static void add_member(zip_t *archive, input_t content) {
    const input_t line = take_until(&content, "\n");
    char name[200];
    snprintf(name, sizeof name, "m/%.*s", (int)line.size, (const char *)line.bytes);
    zip_source_t *source = zip_source_buffer(archive, content.bytes, content.size, 0);
    const zip_int64_t index = zip_file_add(archive, name, source, 0);
    if (index < 0)
        zip_source_free(source);
    else
        zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0);
}

void fuzz(const uint8_t *bytes, size_t size) {
    log_set_level(LOG_QUIET);
    zip_t *archive = zip_open(CHECKPOINT, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    PROMISE(archive);
    for (input_t rest = {bytes, size}; rest.size;)
        add_member(archive, take_until(&rest, "\n@@"));
    if (zip_close(archive) == 0)
        read_model(&(weights_request_t){.path = CHECKPOINT});
    else
        zip_discard(archive);
}
