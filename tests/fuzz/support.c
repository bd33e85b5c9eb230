/* Takes inputs apart, and stands in for what would blind or slow the fuzzer. */
#include "tests/fuzz/support.h"

#include <fcntl.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/common_interface_defs.h>
#include <string.h>
#include <unistd.h>

#include "base/parallel.h"

unsigned take_byte(input_t *from) {
    if (!from->size)
        return 0;
    from->size--;
    return *from->bytes++;
}

input_t take_until(input_t *from, const char *separator) {
    const uint8_t *match = memmem(from->bytes, from->size, separator, strlen(separator));
    const input_t before = {from->bytes, match ? (size_t)(match - from->bytes) : from->size};
    const size_t taken = before.size + (match ? strlen(separator) : 0);
    *from = (input_t){from->bytes + taken, from->size - taken};
    return before;
}

void append_repeated(buffer_t *out, input_t pattern, size_t size) {
    static const uint8_t zeros[256];
    if (!pattern.size)
        pattern = (input_t){zeros, sizeof zeros};
    for (size_t done = 0; done < size; done += pattern.size)
        buffer_append(out, pattern.bytes, min_size(pattern.size, size - done));
}

void put_file(const char *name, const void *bytes, size_t size) {
    const int descriptor = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    PROMISE(descriptor >= 0 && write_fully(descriptor, bytes, size));
    close(descriptor);
}

bool accepts(status_t outcome) {
    if (outcome != OK && outcome != BAD_INPUT)
        __sanitizer_report_error_summary(failure_message());
    PROMISE(outcome == OK || (outcome == BAD_INPUT && *failure_message()));
    set_failure_message("%s", "");
    return outcome == OK;
}

/* Threads would make an input's coverage differ from run to run. */
__attribute__((constructor)) static void run_loops_serially(void) {
    parallel_set_executor(&serial_executor);
}

/* AddressSanitizer cannot see a read past the end of a mapped file, so the linker puts these in
 * between, and the parsers get a copy on the heap. */
status_t __real_file_map(const char *name, mapped_file_t *file);
void __real_file_unmap(mapped_file_t *file);

status_t __wrap_file_map(const char *name, mapped_file_t *file) {
    TRY(__real_file_map(name, file));
    const size_t size = file->size;
    if (!size)
        return OK;
    void *copy = malloc(size);
    PROMISE(copy);
    memcpy(copy, file->bytes, size);
    __real_file_unmap(file);
    *file = (mapped_file_t){copy, size};
    return OK;
}

void __wrap_file_unmap(mapped_file_t *file) {
    if (!__sanitizer_get_ownership(file->bytes)) {
        __real_file_unmap(file);
        return;
    }
    free((void *)file->bytes);
    *file = (mapped_file_t){0};
}
