/* Unpacks ggml's blocks into codes and scales. */
#include "weights/import/ggml_blocks.h"

#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"
#include "weights/formats/half.h"
#include "weights/formats/names.h"

/* Numbers of `bits` bits, from byte `at` of a block. A run of `run` bytes holds `run` numbers in
 * its lowest bits, as many in the bits above those, and so on; then the next run begins. */
typedef struct {
    uint8_t at, bits, run;
} bit_field_t;

/* A number may have its low bits in one field and its high bits in another. */
typedef struct {
    bit_field_t low, high;
} packed_numbers_t;

typedef void unpacker_t(const packed_numbers_t *packing, const uint8_t *block, size_t count,
                        uint8_t *out);

typedef struct {
    const char *name, *storage;
    uint8_t scale_at, offset_at; /* in the block; with two levels, the super-block's factors */
    packed_numbers_t codes;
    packed_numbers_t
        group_scales;         /* the groups' scales, then any offsets; alone, they are biased */
    bool has_big_endian_form; /* in which the f16s are swapped, as gguf-convert-endian does it */
    unpacker_t *unpack_codes, *unpack_group_scales; /* where bit fields do not describe them */
} block_layout_t;

/* Signed bytes come out biased, as all narrower numbers are stored. */
VECTORIZED static void add_field(bit_field_t field, const uint8_t *restrict block, size_t count,
                                 unsigned place, uint8_t *restrict out) {
    const unsigned mask = (1u << field.bits) - 1, sign = field.bits == 8 ? 0x80 : 0;
    const uint8_t *bytes = block + field.at;
    for (const uint8_t *end = out + count; out < end; bytes += field.run)
        for (unsigned shift = 0; shift < 8; shift += field.bits, out += field.run)
            for (size_t i = 0; i < field.run; i++)
                out[i] |= (uint8_t)(((bytes[i] ^ sign) >> shift & mask) << place);
}

static void unpack_fields(const packed_numbers_t *packing, const uint8_t *block, size_t count,
                          uint8_t *out) {
    memset(out, 0, count);
    add_field(packing->low, block, count, 0, out);
    if (packing->high.bits)
        add_field(packing->high, block, count, packing->low.bits, out);
}

/* Eight scales and eight offsets of 6 bits. The first four of each have a byte of their own, and
 * lend its top two bits to the last four, which share four more bytes. */
static void unpack_6bit_scales(const packed_numbers_t *packing, const uint8_t *block, size_t count,
                               uint8_t *out) {
    const uint8_t *first_four = block + packing->low.at, *shared = first_four + count / 2;
    for (size_t half = 0; half < 2; half++, first_four += 4, out += 8)
        for (size_t i = 0; i < 4; i++) {
            out[i] = first_four[i] & 63;
            out[i + 4] = (uint8_t)((shared[i] >> 4 * half & 15) | first_four[i] >> 6 << 4);
        }
}

/* Each byte is a fraction of 256, whose digits in base 3 are dealt out as a field's bits are. */
static void unpack_trits(const packed_numbers_t *packing, const uint8_t *block, size_t count,
                         uint8_t *out) {
    static const uint8_t runs[] = {32, 16, 4};
    const uint8_t *bytes = block + packing->low.at, *end = out + count;
    for (size_t run = 0; run < COUNT_OF(runs); bytes += runs[run++])
        for (unsigned power = 1; power <= 81 && out < end; power *= 3)
            for (size_t i = 0; i < runs[run]; i++)
                *out++ = (uint8_t)((uint8_t)(bytes[i] * power) * 3 >> 8);
}

#define TWO_LEVEL ",scales=two-level"
#define OFFSETS ",offsets=float"

static const block_layout_t layouts[] = {
    {"Q4_0", "int4-g32", .codes = {.low = {2, 4, 16}}, .has_big_endian_form = true},
    {"Q4_1", "int4-g32z" OFFSETS, .offset_at = 2, .codes = {.low = {4, 4, 16}}},
    {"Q5_0", "int5-g32", .codes = {{6, 4, 16}, {2, 1, 1}}},
    {"Q5_1", "int5-g32z" OFFSETS, .offset_at = 2, .codes = {{8, 4, 16}, {4, 1, 1}}},
    {"Q8_0", "int8-g32", .codes = {.low = {2, 8, 32}}, .has_big_endian_form = true},
    {"Q2_K", "int2-g16z" TWO_LEVEL OFFSETS, .scale_at = 80, .offset_at = 82,
     .codes = {.low = {16, 2, 32}}, .group_scales = {.low = {0, 4, 16}}},
    {"Q3_K", "int3-g16" TWO_LEVEL, .scale_at = 108, .codes = {{32, 2, 32}, {0, 1, 32}},
     .group_scales = {{96, 4, 8}, {104, 2, 4}}},
    {"Q4_K", "int4-g32z" TWO_LEVEL OFFSETS, .offset_at = 2, .codes = {.low = {16, 4, 32}},
     .group_scales.low.at = 4, .unpack_group_scales = unpack_6bit_scales,
     .has_big_endian_form = true},
    {"Q5_K", "int5-g32z" TWO_LEVEL OFFSETS, .offset_at = 2, .codes = {{48, 4, 32}, {16, 1, 32}},
     .group_scales.low.at = 4, .unpack_group_scales = unpack_6bit_scales},
    {"Q6_K", "int6-g16" TWO_LEVEL, .scale_at = 208, .codes = {{0, 4, 64}, {128, 2, 32}},
     .group_scales = {.low = {192, 8, 16}}, .has_big_endian_form = true},
    {"IQ4_NL", "lut4-g32,table-bytes=1", .codes = {.low = {2, 4, 16}}},
    {"IQ4_XS", "lut4-g32" TWO_LEVEL ",table-bytes=1", .codes = {.low = {8, 4, 16}},
     .group_scales = {{4, 4, 1}, {2, 2, 1}}},
    {"TQ1_0", "ternary-g256", .scale_at = 52, .unpack_codes = unpack_trits},
    {"TQ2_0", "ternary-g256", .scale_at = 64, .codes = {.low = {0, 2, 32}}},
    {"MXFP4", "mx-e2m1", .codes = {.low = {1, 4, 16}}, .has_big_endian_form = true}};

static const float iq4_table[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};

static const block_layout_t *layout_of(const stored_tensor_t *tensor) {
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (strcmp(layouts[i].name, tensor->type_name) == 0)
            return &layouts[i];
    return NULL;
}

status_t ggml_require_importable(const stored_tensor_t *tensor, size_t cols) {
    const block_layout_t *layout = layout_of(tensor);
    if (!layout)
        return FAIL(BAD_INPUT,
                    "ggml's type %s is not supported; take the model in F16, Q8_0, Q4_0, IQ4_XS or "
                    "a K-quant such as Q4_K",
                    tensor->type_name);
    if (tensor->type.big_endian && !layout->has_big_endian_form)
        return FAIL(BAD_INPUT, "%s has no agreed big-endian form; take the little-endian file",
                    tensor->type_name);
    if (cols % tensor->blocks->block_size)
        return FAIL(BAD_INPUT,
                    "rows of %zu are not whole %s blocks of %zu; convert the model again", cols,
                    tensor->type_name, tensor->blocks->block_size);
    return OK;
}

typedef struct {
    const block_layout_t *layout;
    stored_tensor_t from;
    const part_t *to;
} unpack_job_t;

static float read_half(const unpack_job_t *job, const uint8_t *bytes) {
    const bool swap = job->from.type.big_endian;
    return f16_to_float((uint16_t)(bytes[swap] | bytes[!swap] << 8));
}

/* 2^(byte - 127). The MX formats keep 255 for NaN. Our byte 0 is a scale of zero, so such a block's
 * weights, which are under 4e-38, become zeros. */
static float read_power_of_two(uint8_t byte) {
    return byte == 255 ? NAN : float_from_bits((uint32_t)byte << 23);
}

static void unpack_two_levels(const unpack_job_t *job, const uint8_t *block, size_t index) {
    const block_layout_t *layout = job->layout;
    const part_t *part = job->to;
    const size_t groups = SUPER_BLOCK_K / part->shape.encoding.group;
    uint8_t group_scales[32];
    (layout->unpack_group_scales ? layout->unpack_group_scales : unpack_fields)(
        &layout->group_scales, block, part->offsets ? 2 * groups : groups, group_scales);
    const int bias =
        part->offsets ? 0
                      : 1 << (layout->group_scales.low.bits + layout->group_scales.high.bits) >> 1;
    part->super_scales[index] = read_half(job, block + layout->scale_at);
    for (size_t i = 0; i < groups; i++)
        part->scales[index * groups + i] =
            part->super_scales[index] * (float)(group_scales[i] - bias);
    if (!part->offsets)
        return;
    part->super_offsets[index] = -read_half(job, block + layout->offset_at); /* ggml subtracts */
    for (size_t i = 0; i < groups; i++)
        part->offsets[index * groups + i] =
            part->super_offsets[index] * (float)group_scales[groups + i];
}

static void unpack_scales(const unpack_job_t *job, const uint8_t *block, size_t index) {
    const part_t *part = job->to;
    if (part->super_scales) {
        unpack_two_levels(job, block, index);
    } else if (part->shape.encoding.scale_type == SCALES_POWER_OF_TWO) {
        part->scales[index] = read_power_of_two(block[job->layout->scale_at]);
    } else {
        part->scales[index] = read_half(job, block + job->layout->scale_at);
        if (part->offsets)
            part->offsets[index] = read_half(job, block + job->layout->offset_at);
    }
}

static status_t unpack_rows(void *context, size_t first, size_t last) {
    const unpack_job_t *job = context;
    const ggml_block_type_t *type = job->from.blocks;
    unpacker_t *unpack_codes =
        job->layout->unpack_codes ? job->layout->unpack_codes : unpack_fields;
    const size_t per_row = job->to->shape.k / type->block_size;
    for (size_t index = first * per_row; index < last * per_row; index++) {
        const uint8_t *block = job->from.bytes + index * type->block_bytes;
        unpack_codes(&job->layout->codes, block, type->block_size,
                     job->to->codes + index * type->block_size);
        unpack_scales(job, block, index);
    }
    return OK;
}

/* ggml never writes TQ2_0's code 3, but reads it as 2. Negated, -1 to 2 are the values of int2. */
static void widen_ternary(encoded_t *tensor) {
    part_t *part = &tensor->parts[0];
    const size_t count = tensor->rows * tensor->cols;
    if (!memchr(part->codes, 3, count))
        return;
    tensor->format.base.ternary = part->shape.encoding.ternary = false;
    for (size_t i = 0; i < count; i++)
        part->codes[i] ^= 3;
    for (size_t i = 0; i < count / part->shape.encoding.group; i++)
        part->scales[i] = -part->scales[i];
}

status_t ggml_import_blocks(const layer_t *layer, encoded_t *out) {
    unpack_job_t job = {layout_of(layer->tensors[0]), layer_tensor(layer, 0), &out->parts[0]};
    format_t storage;
    TRY(format_parse_storage(job.layout->storage, &storage));
    TRY(encoded_create(&storage, layer->rows, layer->cols, out));
    if (storage.base.map == MAP_TABLE)
        memcpy(job.to->tables, iq4_table, sizeof iq4_table);
    TRY(parallel_ranges(layer->rows, grain_for(layer->cols), unpack_rows, &job));
    if (storage.base.ternary)
        widen_ternary(out);
    return OK;
}
