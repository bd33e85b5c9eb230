/* Hopper's bulk copies into shared memory, the mbarriers that announce them, and the proxy fence. A
 * copy is made at once, but a thread may touch it only after waiting for its mbarrier's phase. */
#include "ptxsim/execute/mbarrier.h"
#include "ptxsim/execute/order.h"
#include "ptxsim/instructions/layout.h"
#include "ptxsim/instructions/memory.h"
#include "ptxsim/tensor_map.h"

enum { BOX_ALIGNMENT = 128, MAX_BOX_ROW_BYTES = 256 * 8 };

/* Every instruction here has the mbarrier's address as its last operand. */
static uint32_t barrier_offset(const warp_t *warp, const instruction_t *insn, unsigned lane) {
    return get_u32(operand(warp, insn, insn->operand_count - 1U), lane) +
           (uint32_t)insn->bulk.barrier_displacement;
}

static uint32_t input_of(const warp_t *warp, const instruction_t *insn, unsigned number,
                         unsigned lane) {
    return get_u32(operand(warp, insn, insn->output_count + number), lane);
}

static void initialize(warp_t *warp, const instruction_t *insn) {
    EACH_LANE_OF(lane, warp->active) {
        mbarrier_init(warp, lane, barrier_offset(warp, insn, lane), input_of(warp, insn, 0, lane));
    }
}

static void arrive(warp_t *warp, const instruction_t *insn) {
    EACH_LANE_OF(lane, warp->active) {
        mbarrier_arrive(warp, lane, mbarrier_at(warp, lane, barrier_offset(warp, insn, lane)),
                        input_of(warp, insn, 0, lane));
    }
}

/* Hardware may suspend the thread until the phase completes, and here it always does. */
static void try_wait(warp_t *warp, const instruction_t *insn) {
    const mbarrier_t *barrier = NULL;
    EACH_LANE_OF(lane, warp->active) {
        const uint32_t offset = barrier_offset(warp, insn, lane),
                       parity = input_of(warp, insn, 0, lane);
        if (parity > 1)
            fault(warp, lane, FAILURE_UNDEFINED, "%u is not a parity", parity);
        if (!barrier || barrier->offset != offset)
            barrier = mbarrier_at(warp, lane, offset);
        put_pred(operand(warp, insn, 0), lane, mbarrier_try_wait(warp, barrier, parity));
    }
}

static void require_aligned(const warp_t *warp, unsigned lane, uint64_t value, uint32_t alignment,
                            const char *what) {
    if (value % alignment)
        fault(warp, lane, FAILURE_ALIGNMENT, "%s of a bulk copy is not a multiple of %u", what,
              alignment);
}

static uint64_t source_of(const warp_t *warp, const instruction_t *insn, unsigned number,
                          unsigned lane) {
    return get_u64(operand(warp, insn, number), lane) +
           (uint64_t)(int64_t)insn->bulk.source_displacement;
}

/* The inputs are the destination, the source and the size. */
static void copy_range(warp_t *warp, const instruction_t *insn) {
    EACH_LANE_OF(lane, warp->active) {
        const uint32_t to = input_of(warp, insn, 0, lane) + (uint32_t)insn->bulk.displacement,
                       size = input_of(warp, insn, 2, lane);
        const uint64_t from = source_of(warp, insn, 1, lane);
        require_aligned(warp, lane, to | from | size, CHUNK_SIZE, "an address or the size");
        mbarrier_t *barrier = mbarrier_at(warp, lane, barrier_offset(warp, insn, lane));
        const access_stamp_t stamp = mbarrier_copy_stamp(warp, lane, barrier);
        const uint8_t *bytes = global_read_range(warp, lane, from, size);
        for (uint32_t at = 0; at < size; at += CHUNK_SIZE)
            shared_write_async(warp, lane, to + at, bytes + at, stamp);
        mbarrier_complete_bytes(warp->block, barrier, size);
    }
}

/* The inputs are the source and the size. */
static void prefetch_range(warp_t *warp, const instruction_t *insn) {
    EACH_LANE_OF(lane, warp->active) {
        const uint64_t from = source_of(warp, insn, 0, lane);
        const uint32_t size = input_of(warp, insn, 1, lane);
        require_aligned(warp, lane, from | size, CHUNK_SIZE, "the address or the size");
        global_check_range(warp, lane, from, size);
    }
}

static tensor_map_t read_tensor_map(const warp_t *warp, unsigned lane, uint64_t address) {
    const uint64_t offset = address - generic_window_of(SPACE_PARAM);
    const uint32_t parameter_size = warp->block->kernel->parameter_size;
    tensor_map_t map = {0};
    if (offset < parameter_size && offset + sizeof map <= parameter_size)
        memcpy(&map, warp->block->launch->parameters + offset, sizeof map);
    if (map.mark != TENSOR_MAP_MARK)
        fault(warp, lane, FAILURE_UNDEFINED, "no kernel parameter there is a tensor map");
    require_aligned(warp, lane, offset, TENSOR_MAP_ALIGNMENT, "the tensor map's address");
    return map;
}

/* What lies outside the tensor reads as zero. */
static void read_box_row(warp_t *warp, unsigned lane, const tensor_map_t *map, int64_t column,
                         int64_t row, uint8_t *out) {
    const int64_t first = column < 0 ? 0 : column, box_end = column + map->box_width,
                  end = box_end < (int64_t)map->width ? box_end : (int64_t)map->width;
    const size_t element = map->element_bytes;
    memset(out, 0, map->box_width * element);
    if ((uint64_t)row >= map->height || first >= end)
        return;
    const uint32_t size = (uint32_t)(end - first) * map->element_bytes;
    const uint64_t address =
        map->address + (uint64_t)row * map->row_stride_bytes + (uint64_t)first * element;
    memcpy(out + (size_t)(first - column) * element, global_read_range(warp, lane, address, size),
           size);
}

/* The inputs are the destination, the tensor map, and the box's first column and row. */
static void copy_box(warp_t *warp, const instruction_t *insn) {
    EACH_LANE_OF(lane, warp->active) {
        const tensor_map_t map = read_tensor_map(warp, lane, source_of(warp, insn, 1, lane));
        const uint32_t to = input_of(warp, insn, 0, lane) + (uint32_t)insn->bulk.displacement,
                       row_bytes = map.box_width * map.element_bytes;
        const int64_t column = (int32_t)input_of(warp, insn, 2, lane),
                      first_row = (int32_t)input_of(warp, insn, 3, lane);
        require_aligned(warp, lane, to, BOX_ALIGNMENT, "the destination");
        require_aligned(warp, lane, (uint64_t)column * map.element_bytes, CHUNK_SIZE,
                        "the first byte in a row");
        mbarrier_t *barrier = mbarrier_at(warp, lane, barrier_offset(warp, insn, lane));
        const access_stamp_t stamp = mbarrier_copy_stamp(warp, lane, barrier);
        for (uint32_t row = 0; row < map.box_height; row++) {
            uint8_t bytes[MAX_BOX_ROW_BYTES];
            read_box_row(warp, lane, &map, column, first_row + row, bytes);
            for (uint32_t at = 0; at < row_bytes; at += CHUNK_SIZE)
                shared_write_async(warp, lane,
                                   swizzled_offset(to + row * row_bytes + at, map.swizzle_bytes),
                                   bytes + at, stamp);
        }
        mbarrier_complete_bytes(warp->block, barrier, map.box_height * row_bytes);
    }
}

static void fence_async_proxy(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    publish(warp, &warp->block->proxy_fenced);
}

static void decode_effect(parser_t *parser) {
    require_sm_90(parser);
    parser->insn->flow = FLOW_MASKED;
}

/* The barrier comes before the value in the text, and after it among the operands. */
static void parse_barrier_and_value(parser_t *parser, bool has_value) {
    instruction_t *insn = parser->insn;
    const unsigned first = insn->operand_count;
    add_constant(parser, 0, 32);
    insn->bulk.barrier_displacement = parse_address(parser, SPACE_SHARED);
    if (has_value) {
        expect_punct(parser, ',');
        insn->operands[first] = parse_source(parser, 32);
    }
}

static void decode_initialize(parser_t *parser) {
    decode_effect(parser);
    parse_barrier_and_value(parser, true);
}

/* Only waits by parity are simulated, so the state that an arrival returns is left as it was. */
static void decode_arrive(parser_t *parser) {
    decode_effect(parser);
    expect_punct(parser, ',');
    parse_barrier_and_value(parser, take_modifier(parser, "expect_tx"));
}

static void decode_try_wait(parser_t *parser) {
    require_sm_90(parser);
    parser->insn->flow = FLOW_MBARRIER_WAIT;
    expect_punct(parser, ',');
    parse_barrier_and_value(parser, true);
    if (accept_punct(parser, ','))
        parse_source(parser, 32); /* how long it may be suspended */
}

static void parse_destination(parser_t *parser) {
    decode_effect(parser);
    parser->insn->bulk.displacement = parse_address(parser, SPACE_SHARED);
    expect_punct(parser, ',');
}

static void parse_barrier(parser_t *parser) {
    expect_punct(parser, ',');
    parser->insn->bulk.barrier_displacement = parse_address(parser, SPACE_SHARED);
    parse_cache_policy(parser);
}

static void parse_source_range(parser_t *parser) {
    parser->insn->bulk.source_displacement = parse_address(parser, SPACE_GLOBAL);
    parse_operands(parser, "w");
}

static void decode_copy_range(parser_t *parser) {
    parse_destination(parser);
    parse_source_range(parser);
    parse_barrier(parser);
}

static void decode_prefetch_range(parser_t *parser) {
    decode_effect(parser);
    parse_source_range(parser);
}

static void decode_copy_box(parser_t *parser) {
    parse_destination(parser);
    expect_punct(parser, '[');
    parse_input(parser, 64);
    expect_punct(parser, ',');
    parse_vector(parser, 2, 32, parse_input);
    expect_punct(parser, ']');
    parse_barrier(parser);
}

#define IN_SHARED ".shared|shared::cta.b64"
#define TO_SHARED ".shared::cta|shared::cluster.global.mbarrier::complete_tx::bytes.*"

const form_t bulk_forms[] = {
    {"mbarrier.init" IN_SHARED, PTXSIM_CONTROL, initialize, NULL, decode_initialize},
    {"mbarrier.arrive.?release.?cta" IN_SHARED ".*", PTXSIM_CONTROL, arrive, "d=", decode_arrive},
    {"mbarrier.try_wait.parity.?acquire.?cta" IN_SHARED, PTXSIM_CONTROL, try_wait,
     "p=", decode_try_wait},
    {"cp.async.bulk.tensor.2d.?tile" TO_SHARED, PTXSIM_GLOBAL, copy_box, NULL, decode_copy_box},
    {"cp.async.bulk" TO_SHARED, PTXSIM_GLOBAL, copy_range, NULL, decode_copy_range},
    {"cp.async.bulk.prefetch.L2.global", PTXSIM_GLOBAL, prefetch_range, NULL,
     decode_prefetch_range},
    {"fence.proxy.async.?shared::cta", PTXSIM_CONTROL, fence_async_proxy, NULL, decode_effect},
    {0},
};
