/* Ends a block with a message that says where, and in which thread. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "ptxsim/execute/state.h"

coordinates_t coordinates_of(uint64_t index, const uint32_t sizes[3]) {
    coordinates_t out;
    snprintf(out.text, sizeof out.text, "(%u,%u,%u)", (unsigned)(index % sizes[0]),
             (unsigned)(index / sizes[0] % sizes[1]), (unsigned)(index / sizes[0] / sizes[1]));
    return out;
}

void fault(const warp_t *warp, unsigned lane, failure_kind_t kind, const char *format, ...) {
    block_t *block = warp->block;
    char *message = block->failure.message;
    const int length =
        snprintf(message, MESSAGE_SIZE,
                 "PTX line %u, kernel %.300s, block %s, thread %s: ", warp->current->line,
                 block->kernel->name, coordinates_of(block->index, block->launch->grid_size).text,
                 coordinates_of(warp->index * WARP_SIZE + lane, block->launch->block_size).text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, (size_t)(MESSAGE_SIZE - length), format, arguments);
    va_end(arguments);
    block->failure.kind = kind;
    longjmp(block->error_jump, 1);
}

VECTORIZED void check_alignment(const warp_t *warp, const request_t *access,
                                const char *access_name) {
    uint64_t all_bits = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        all_bits |= access->address[lane];
    if ((all_bits & (access->size - 1)) == 0)
        return;
    EACH_LANE_OF(lane, access->lanes) {
        if (access->address[lane] & (access->size - 1))
            fault(warp, lane, FAILURE_ALIGNMENT, "misaligned %s of %u bytes at 0x%" PRIx64,
                  access_name, access->size, access->address[lane]);
    }
}
