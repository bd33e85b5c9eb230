/* Describes ggml's blocks, and unpacks them into codes and scales. Unpacking is inlined for
 * each type, so that its description is constant and a field takes a few vector operations. */
#include "weights/formats/ggml_blocks.h"

#include <math.h>

#include "weights/formats/ggml_layout.h"
#include "weights/formats/minifloat.h"
#include "weights/formats/names.h"

static const float iq4_table[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};
static const float sign_table[] = {-1, 1};

#define TWO_LEVEL ",scales=two-level"
#define OFFSETS ",offsets=float"

static const block_layout_t layouts[] = {
    {{"Q4_0", 32, 18, "int4-g32", true}, .codes = {.low = {2, 4, 16}}},
    {{"Q4_1", 32, 20, "int4-g32z" OFFSETS, false}, .offset_at = 2, .codes = {.low = {4, 4, 16}}},
    {{"Q5_0", 32, 22, "int5-g32", false}, .codes = {{6, 4, 16}, .high = {2, 1, 1}}},
    {{"Q5_1", 32, 24, "int5-g32z" OFFSETS, false},
     .offset_at = 2,
     .codes = {{8, 4, 16}, .high = {4, 1, 1}}},
    {{"Q8_0", 32, 34, "int8-g32", true}, .codes = {.low = {2, 8, 32}}},
    {{"Q2_K", 256, 84, "int2-g16z" TWO_LEVEL OFFSETS, false},
     .scale_at = 80,
     .offset_at = 82,
     .codes = {.low = {16, 2, 32}},
     .groups = 16,
     .group_scales = {.low = {0, 4, 16}}},
    {{"Q3_K", 256, 110, "int3-g16" TWO_LEVEL, false},
     .scale_at = 108,
     .codes = {{32, 2, 32}, .high = {0, 1, 32}},
     .groups = 16,
     .group_scales = {{96, 4, 8}, .high = {104, 2, 4}}},
    {{"Q4_K", 256, 144, "int4-g32z" TWO_LEVEL OFFSETS, true},
     .offset_at = 2,
     .codes = {.low = {16, 4, 32}},
     .groups = 8,
     .group_scales = {{4, 6, 4}, .scheme = SIX_BIT_SCALES}},
    {{"Q5_K", 256, 176, "int5-g32z" TWO_LEVEL OFFSETS, false},
     .offset_at = 2,
     .codes = {{48, 4, 32}, .high = {16, 1, 32}},
     .groups = 8,
     .group_scales = {{4, 6, 4}, .scheme = SIX_BIT_SCALES}},
    {{"Q6_K", 256, 210, "int6-g16" TWO_LEVEL, true},
     .scale_at = 208,
     .codes = {{0, 4, 64}, .high = {128, 2, 32}},
     .groups = 16,
     .group_scales = {.low = {192, 8, 16}}},
    {{"IQ4_NL", 32, 18, "lut4-g32,table-bytes=1", false},
     .codes = {.low = {2, 4, 16}},
     .table = iq4_table},
    {{"IQ4_XS", 256, 136, "lut4-g32" TWO_LEVEL ",table-bytes=1", false},
     .codes = {.low = {8, 4, 16}},
     .groups = 8,
     .group_scales = {{4, 4, 1}, .high = {2, 2, 1}},
     .table = iq4_table},
    {{"TQ1_0", 256, 54, "ternary-g256", false}, .scale_at = 52, .codes.scheme = TRITS},
    {{"TQ2_0", 256, 66, "ternary-g256", false}, .scale_at = 64, .codes = {.low = {0, 2, 32}}},
    {{"MXFP4", 32, 17, "mx-e2m1", true}, .codes = {.low = {1, 4, 16}}},
    {{"NVFP4", 64, 36, "lut4-g16,table-bytes=1", true},
     .codes = {.low = {4, 4, 8}},
     .fp8_scales = 4,
     .table = doubled_e2m1},
    {{"Q1_0", 128, 18, "lut1-g128,table-bytes=1", true},
     .codes = {.low = {2, 1, 1}},
     .table = sign_table},
    {{"Q2_0", 64, 18, "ternary-g64", false}, .codes = {.low = {2, 2, 1}}},
    {.type = {"F8_E4M3", 1, 1, "fp8-e4m3-tensor", true}},
    {.type = {"F16", 1, 2, "f16", false}},
    {.type = {"BF16", 1, 2, "bf16", false}},
    {.type = {"F32", 1, 4, "f32", false}}};

const ggml_type_t *ggml_find_type(const char *name) {
    const short_name_t wanted = lower_case(name);
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if ((layouts[i].type.name[0] | 0x20) ==
                wanted.text[0] && /* attention asks for each block */
            strcmp(lower_case(layouts[i].type.name).text, wanted.text) == 0)
            return &layouts[i].type;
    return NULL;
}

status_t ggml_create_encoded(const ggml_type_t *type, size_t rows, size_t cols, size_t period,
                             encoded_t *out) {
    format_t storage;
    TRY(format_parse_storage(type->storage, &storage));
    TRY(encoded_create_periodic(&storage, rows, cols, period, out));
    const part_t *part = &out->parts[0];
    if (part->tables)
        memcpy(part->tables, ((const block_layout_t *)type)->table,
               sizeof(float) << storage.base.bits);
    const size_t held_rows = period ? min_size(period, rows) : rows;
    for (size_t row = 0; storage.base.scaling == SCALE_PER_TENSOR && row < held_rows; row++)
        part->scales[row] = 1;
    return OK;
}

/* Where number `index` of a field is. */
INLINE size_t field_byte(bit_field_t field, size_t index) {
    return field.at + index / (field.run * 8u / field.bits) * field.run + index % field.run;
}

INLINE unsigned field_shift(bit_field_t field, size_t index) {
    return (unsigned)(index / field.run * field.bits % 8);
}

/* Sixteen numbers from `first`, or as many as there are of `count`, each shifted up by `place`. */
INLINE u8x16_t read_field(bit_field_t field, const uint8_t *block, size_t first, size_t count,
                          unsigned place) {
    const uint8_t *bytes = block + field_byte(field, first);
    u8x16_t numbers = {0};
    if (field.run >= sizeof numbers) {
        memcpy(&numbers, bytes, sizeof numbers);
        numbers = (u8x16_t)((u32x4_t)numbers >> field_shift(field, first));
    } else if (field.run == 1 && field.bits == 1) {
        const uint64_t each_byte = 0x0101010101010101, own_bit = 0x8040201008040201;
        const u64x2_t copies = {bytes[0] * each_byte, bytes[1] * each_byte};
        numbers = (u8x16_t)((u8x16_t)(copies & own_bit) != 0);
    } else {
#pragma GCC unroll 16
        for (size_t i = 0; i < min_size(count, sizeof numbers); i++)
            numbers[i] =
                (uint8_t)(block[field_byte(field, first + i)] >> field_shift(field, first + i));
    }
    return (u8x16_t)((u32x4_t)((numbers ^ field_bias(field)) & field_mask(field)) << place);
}

/* Eight scales and eight offsets of 6 bits. The first four of each have a byte of their own, and
 * lend its top two bits to the last four, which share four more bytes. */
INLINE u8x16_t read_6bit_scales(const uint8_t *bytes) {
    uint32_t own[2], shared;
    memcpy(own, bytes, sizeof own);
    memcpy(&shared, bytes + sizeof own, sizeof shared);
    const uint32_t six = 0x3f3f3f3f, four = 0x0f0f0f0f, lent = 0x30303030;
    return (u8x16_t)(u32x4_t){own[0] & six, (shared & four) | (own[0] >> 2 & lent), own[1] & six,
                              (shared >> 4 & four) | (own[1] >> 2 & lent)};
}

INLINE void read_trits(const uint8_t *restrict bytes, uint8_t *restrict out) {
#pragma GCC unroll 3
    for (size_t run = 0; run < COUNT_OF(trit_runs); bytes += trit_runs[run++].bytes) {
        uint8_t power = 1;
#pragma GCC unroll 5
        for (size_t digit = 0; digit < trit_runs[run].digits; digit++, power *= 3)
#pragma GCC unroll 1
            for (size_t i = 0; i < trit_runs[run].bytes; i++) {
                const uint8_t fraction = (uint8_t)(bytes[i] * power);
                *out++ = (uint8_t)((fraction > 85) + (fraction > 170));
            }
    }
}

/* Writes `count` bytes, rounded up to a multiple of 16. */
INLINE void read_numbers(const packed_numbers_t *packing, const uint8_t *block, size_t count,
                         uint8_t *out) {
    if (packing->scheme == TRITS) {
        read_trits(block, out);
        return;
    }
#pragma GCC unroll 16
    for (size_t first = 0; first < count; first += sizeof(u8x16_t)) {
        u8x16_t numbers = packing->scheme == SIX_BIT_SCALES
                              ? read_6bit_scales(block + packing->low.at)
                              : read_field(packing->low, block, first, count, 0);
        if (packing->high.bits)
            numbers |= read_field(packing->high, block, first, count, packing->low.bits);
        memcpy(out + first, &numbers, sizeof numbers);
    }
}

/* Blocks that follow one another, and where the first of them is among a part's. */
typedef struct {
    const uint8_t *bytes;
    size_t first, count;
    bool big_endian;
} block_run_t;

/* The blocks of a run stay in the first-level cache from one pass over them to the next, while
 * later ones are prefetched. */
enum {
    MAX_RUN_BYTES = 2048,
    MAX_RUN_BLOCKS = 128,
    PREFETCH_BYTES = 2 * MAX_RUN_BYTES,
    CACHE_LINE_BYTES = 64
};

/* Reads the f16 at byte `at` of each block, and gives it the sign bit `flip`. */
VECTORIZED static void read_halves(const block_run_t *run, size_t pitch, size_t at, uint16_t flip,
                                   float *values) {
    uint16_t halves[MAX_RUN_BLOCKS];
    const uint8_t *bytes = run->bytes + at;
    const size_t count = run->count;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(&halves[i], bytes + i * pitch, sizeof *halves);
    for (size_t i = 0; run->big_endian && i < count; i++)
        halves[i] = __builtin_bswap16(halves[i]);
    values += run->first;
    for (size_t i = 0; i < count; i++)
        values[i] = f16_to_float(halves[i] ^ flip);
}

/* 2^(byte - 127). The MX formats keep 255 for NaN. Our byte 0 is a scale of zero, so such a block's
 * weights, which are under 4e-38, become zeros. */
INLINE float read_power_of_two(uint8_t byte) {
    return byte == 255 ? NAN : float_from_bits((uint32_t)byte << 23);
}

/* With two levels, those of the super-blocks. */
static void unpack_block_factors(const block_layout_t *layout, const block_run_t *run,
                                 const part_t *part) {
    const size_t pitch = layout->type.block_bytes;
    if (part->shape.encoding.scale_type == SCALES_POWER_OF_TWO) {
        for (size_t i = 0; i < run->count; i++)
            part->scales[run->first + i] =
                read_power_of_two(run->bytes[i * pitch + layout->scale_at]);
        return;
    }
    if (layout->fp8_scales) {
        float *scales = part->scales + run->first * layout->fp8_scales;
        for (size_t i = 0; i < run->count; i++)
            for (size_t j = 0; j < layout->fp8_scales; j++)
                *scales++ = read_fp8_scale(run->bytes[i * pitch + j]);
        return;
    }
    read_halves(run, pitch, layout->scale_at, 0,
                layout->groups ? part->super_scales : part->scales);
    if (layout->offset_at && layout->groups) /* which ggml subtracts */
        read_halves(run, pitch, layout->offset_at, 0x8000, part->super_offsets);
    else if (layout->offset_at)
        read_halves(run, pitch, layout->offset_at, 0, part->offsets);
}

INLINE void multiply_factors(const uint8_t *numbers, size_t count, int bias, float super,
                             float *products) {
#pragma GCC unroll 1
    for (size_t i = 0; i < count; i++)
        products[i] = super * (float)(numbers[i] - bias);
}

INLINE void unpack_run_as(const block_layout_t *layout, const block_run_t *run,
                          const part_t *part) {
    const size_t size = layout->type.block_size, groups = layout->groups;
    const uint8_t *block = run->bytes;
    uint8_t *codes = part->codes;
    for (size_t i = run->first, last = i + run->count; i < last;
         i++, block += layout->type.block_bytes) {
        for (size_t at = 0; at < layout->type.block_bytes; at += CACHE_LINE_BYTES)
            __builtin_prefetch(block + PREFETCH_BYTES + at);
        read_numbers(&layout->codes, block, size, codes + i * size);
        if (!groups)
            continue;
        uint8_t numbers[MAX_GROUP_FACTORS] = {0};
        read_numbers(&layout->group_scales, block, group_factor_count(layout), numbers);
        multiply_factors(numbers, groups, group_scale_bias(layout), part->super_scales[i],
                         part->scales + i * groups);
        if (layout->offset_at)
            multiply_factors(numbers + groups, groups, 0, part->super_offsets[i],
                             part->offsets + i * groups);
    }
}

/* The layouts that have blocks come first. */
#define FOR_EACH_BLOCK_LAYOUT(X) \
    X(0)                         \
    X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17)
#define UNPACK_IF_IT_IS(index)     \
    if (layout == &layouts[index]) \
        unpack_run_as(&layouts[index], run, part);
_Static_assert(COUNT_OF(layouts) == 18 + 4, "FOR_EACH_BLOCK_LAYOUT needs another number");

VECTORIZED static void unpack_run(const block_layout_t *layout, const block_run_t *run,
                                  const part_t *part) {
    FOR_EACH_BLOCK_LAYOUT(UNPACK_IF_IT_IS)
}

void ggml_unpack_rows(const ggml_type_t *type, bool big_endian, const uint8_t *blocks, size_t first,
                      size_t last, const part_t *part) {
    const block_layout_t *layout = (const block_layout_t *)type;
    const size_t per_row = part->shape.k / type->block_size, end = last * per_row;
    if (type->block_size == 1) {
        memcpy(part->codes + first * per_row * type->block_bytes, blocks,
               (last - first) * per_row * type->block_bytes);
        return;
    }
    const size_t per_run = MAX_RUN_BYTES / type->block_bytes / LANE_COUNT * LANE_COUNT;
    for (block_run_t run = {blocks, first * per_row, 0, big_endian}; run.first < end;
         run.first += run.count, run.bytes += run.count * type->block_bytes) {
        run.count = min_size(end - run.first, per_run);
        unpack_block_factors(layout, &run, part);
        unpack_run(layout, &run, part);
    }
}

/* No product of a finite f16 and a block's small integers overflows f32. Where MXFP4's exponent is
 * 252, its largest weight is 1.5 x 2^127. */
bool ggml_is_surely_finite(const ggml_type_t *type, bool big_endian, const uint8_t *blocks,
                           size_t count) {
    enum { F16_EXPONENT = 0x7c, MAX_POWER_OF_TWO = 252 };
    const block_layout_t *layout = (const block_layout_t *)type;
    if (type->block_size == 1 || layout->fp8_scales)
        return layout->fp8_scales;
    const bool has_exponent = strncmp(type->storage, "mx-", strlen("mx-")) == 0;
    const size_t scale_at = (size_t)layout->scale_at + !big_endian;
    const size_t offset_at = layout->offset_at ? (size_t)layout->offset_at + !big_endian : scale_at;
    for (size_t i = 0; i < count / type->block_size; i++, blocks += type->block_bytes)
        if (has_exponent ? blocks[layout->scale_at] > MAX_POWER_OF_TWO
                         : (blocks[scale_at] & F16_EXPONENT) == F16_EXPONENT ||
                               (blocks[offset_at] & F16_EXPONENT) == F16_EXPONENT)
            return false;
    return true;
}
