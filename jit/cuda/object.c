/* Lays an object out as a header, a record for each kernel, the cubin and the PTX. */
#include "jit/cuda/object.h"

#include <ctype.h>
#include <string.h>

/* Both are multiples of 16 bytes, which keeps the cubin aligned. */
typedef struct {
    uint32_t version, kernel_count;
    uint64_t cubin_size;
} object_header_t;

typedef struct {
    char name[64];
    kernel_resources_t resources;
} kernel_record_t;

/* The number before `label`, as in "8 bytes spill stores"; 0 if there is none. */
static uint32_t number_before(const char *text, const char *label) {
    const char *digits = strstr(text, label);
    while (digits && digits > text && isdigit((unsigned char)digits[-1]))
        digits--;
    return digits ? (uint32_t)strtoul(digits, NULL, 10) : 0;
}

/* ptxas -v names each kernel, and then lists its resources. */
static void read_log(const char *log, buffer_t *records) {
    const bool serializes = strstr(log, "wgmma.mma_async instructions are serialized");
    static const char opening[] = "Compiling entry function '";
    while ((log = strstr(log, opening))) {
        log += strlen(opening);
        kernel_record_t record = {.resources = {(uint16_t)number_before(log, " registers"),
                                                serializes,
                                                number_before(log, " bytes stack frame"),
                                                number_before(log, " bytes spill stores"),
                                                number_before(log, " bytes spill loads")}};
        memcpy(record.name, log, min_size(strcspn(log, "'"), sizeof record.name - 1));
        buffer_append(records, &record, sizeof record);
    }
}

status_t cuda_object_write(const nvrtc_output_t *compiled, buffer_t *object) {
    SCOPED(buffer_free) buffer_t records = {0};
    read_log(buffer_text(&compiled->log), &records);
    TRY(buffer_status(&records));
    const object_header_t header = {compiled->version,
                                    (uint32_t)(records.size / sizeof(kernel_record_t)),
                                    compiled->cubin.size};
    buffer_append(object, &header, sizeof header);
    buffer_append(object, buffer_text(&records), records.size);
    buffer_append(object, buffer_text(&compiled->cubin), compiled->cubin.size);
    buffer_append(object, buffer_text(&compiled->ptx), compiled->ptx.size); /* with its NUL */
    return buffer_status(object);
}

bool cuda_object_is_valid(const buffer_t *object) {
    const object_header_t *header = (const object_header_t *)object->data;
    if (object->size <= sizeof *header)
        return false;
    const size_t rest = object->size - sizeof *header;
    const size_t records_size = header->kernel_count * sizeof(kernel_record_t);
    if (records_size >= rest || header->cubin_size >= rest - records_size)
        return false;
    const kernel_record_t *records = (const kernel_record_t *)(header + 1);
    for (size_t i = 0; i < header->kernel_count; i++)
        if (!memchr(records[i].name, '\0', sizeof records[i].name))
            return false;
    return object->data[object->size - 1] == '\0';
}

opscope_module cuda_object_module(const buffer_t *object) {
    const object_header_t *header = (const object_header_t *)object->data;
    const char *cubin = (const char *)(header + 1) + header->kernel_count * sizeof(kernel_record_t);
    return (opscope_module){cubin, header->cubin_size, cubin + header->cubin_size, header->version};
}

status_t cuda_object_resources(const buffer_t *object, const char *kernel,
                               kernel_resources_t *out) {
    const object_header_t *header = (const object_header_t *)object->data;
    const kernel_record_t *records = (const kernel_record_t *)(header + 1);
    for (size_t i = 0; i < header->kernel_count; i++) {
        *out = records[i].resources;
        if (strcmp(records[i].name, kernel) == 0)
            return OK;
    }
    return FAIL(CHECK_FAILED, "its source has no extern \"C\" kernel called %s", kernel);
}
