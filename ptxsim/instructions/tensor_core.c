/* Tensor cores do not round to the nearest. They add a run of exact products and the accumulator in
 * one step: each is aligned to the largest exponent among them and truncated to so many fraction
 * bits, and their sum is truncated too. The run's length and the bits are those that Xie et al.
 * measured (MMA-Sim, arXiv:2511.10909). */
#include "ptxsim/instructions/tensor_core.h"

#include <pthread.h>

#include "ptxsim/instructions/lanewise.h"
#include "ptxsim/instructions/layout.h"

enum { ORDERED_NIBBLES = 0x7310, DISTINCT_NIBBLES = 0x7bde }; /* a bit for each legal one */
enum { ZERO_PENALTY = 400 }; /* puts a product of zero below all others, and within f64's range */
enum { MIN_F32_EXPONENT = -126, F32_FRACTION_BITS = 23, F64_FRACTION_BITS = 52, F64_BIAS = 1023 };

/* Unrolled, the loop would not be vectorized. */
#define EACH_COLUMN(column) \
    _Pragma("GCC unroll 1") for (size_t(column) = 0; (column) < MMA_N; (column)++)

/* The inverse of layout.c, for one element size: each matrix element's index in a fragment. */
typedef struct {
    uint16_t a[MMA_M][MAX_STORED_K], b[MAX_K][MMA_N];
    metadata_place_t metadata[2][MMA_M][MAX_STORED_K / 2];
} operand_tables_t;

static operand_tables_t tables_by_size[2]; /* of halves, and of bytes */
static uint8_t c_index[FRAGMENT_WORDS][WARP_SIZE], b_rows[MAX_STORED_K][16],
    dense_b_rows[MAX_STORED_K];

static void tabulate_operands(operand_tables_t *tables, unsigned per_word) {
    for (unsigned index = 0; index < FRAGMENT_WORDS * per_word * WARP_SIZE; index++) {
        const unsigned word = index / per_word;
        const fragment_place_t at = {word % WARP_SIZE, word / WARP_SIZE, index % per_word,
                                     per_word};
        const matrix_place_t a = place_in_a(at), b = place_in_b(at);
        tables->a[a.row][a.column] = tables->b[b.row][b.column] = (uint16_t)index;
        for (unsigned selector = 0; selector < 2; selector++)
            tables->metadata[selector][a.row][a.column / 2] = metadata_of(a, per_word, selector);
    }
}

static void tabulate(void) {
    tabulate_operands(&tables_by_size[0], 2);
    tabulate_operands(&tables_by_size[1], 4);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        for (unsigned word = 0; word < FRAGMENT_WORDS; word++) {
            const matrix_place_t c = place_in_c((fragment_place_t){lane, word, 0, 1});
            c_index[word][lane] = (uint8_t)(c.row * MMA_N + c.column);
        }
    }
    for (unsigned column = 0; column < MAX_STORED_K; column++) {
        dense_b_rows[column] = (uint8_t)column;
        for (unsigned nibble = 0; nibble < 16; nibble++)
            b_rows[column][nibble] = (uint8_t)expanded_column(column, nibble);
    }
}

void decode_matrix_types(parser_t *parser) {
    instruction_t *insn = parser->insn;
    const bool is_integer = expect_modifier_choice(parser, "f32|s32");
    const value_type_t a = insn->matrix.a =
        expect_type(parser, is_integer ? "s8|u8" : "f16|bf16|e4m3|e5m2");
    insn->matrix.b = expect_type(parser, is_integer           ? "s8|u8"
                                         : a.bits == 8        ? "e4m3|e5m2"
                                         : a.kind == TYPE_F16 ? "f16"
                                                              : "bf16");
    insn->matrix.saturates = is_integer && take_modifier(parser, "satfinite");
}

void parse_metadata(parser_t *parser) {
    parse_operands(parser, "w");
    expect_punct(parser, ',');
    parser->insn->matrix.selector =
        (uint8_t)expect_count(parser, parser->insn->matrix.a.bits == 16);
}

/* On sm_90 and sm_100, ptxas turns an fp8 mma into f16 ones. */
void decode_tensor_core(parser_t *parser, bool is_wgmma) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tabulate);
    instruction_t *insn = parser->insn;
    const uint32_t device = parser->host->architecture;
    const bool is_fp8 = insn->matrix.a.kind >= TYPE_E4M3,
               is_native_fp8 = is_fp8 && (is_wgmma || device == 89 || device >= 120);
    insn->flow = FLOW_COLLECTIVE;
    insn->matrix.run_length = (uint8_t)((device < 90 ? 8 : 16) << is_native_fp8);
    insn->matrix.fraction_bits = is_native_fp8 && device <= 90 ? 13 : device < 90 ? 24 : 25;
}

void require_whole_warp(const warp_t *warp) {
    if (warp->active != ALL_LANES)
        fault(warp, first_lane(warp->active), FAILURE_UNDEFINED,
              "this instruction needs a whole warp, and lane %u has exited or does not exist",
              first_lane(~warp->active));
}

void widen_operands(const warp_t *warp, unsigned first_operand, unsigned word_count,
                    value_type_t type, fragment_t *out) {
    const size_t per_reg = type.bits == 8 ? BYTES_PER_REG : HALVES_PER_REG;
    for (unsigned word = 0; word < word_count; word++)
        widen_reg(operand(warp, warp->current, first_operand + word), type.kind,
                  out->values + word * per_reg);
}

INLINE int32_t min_exponent_of(value_type_t type) {
    return type.kind == TYPE_BF16 ? MIN_F32_EXPONENT : type.kind == TYPE_E4M3 ? -6 : -14;
}

/* Subnormals are not normalized, so they have their type's least exponent. A product of zero is
 * taken to play no part in the alignment. */
INLINE int32_t exponent_of(float value, int32_t min_exponent) {
    const int32_t magnitude = (int32_t)(f32_bits(value) & INT32_MAX),
                  exponent = (magnitude >> F32_FRACTION_BITS) - 127;
    return (exponent > min_exponent ? exponent : min_exponent) - (magnitude == 0) * ZERO_PENALTY;
}

/* `count` is a multiple of 16. */
INLINE void split_elements(const float *restrict elements, size_t count, value_type_t type,
                           double *restrict values, int32_t *restrict exponents) {
    const int32_t min_exponent = min_exponent_of(type);
    for (size_t index = 0; index < count / 16 * 16; index++) {
        values[index] = elements[index];
        exponents[index] = exponent_of(elements[index], min_exponent);
    }
}

/* CUTLASS pads with a nibble of 0, which is harmless beside zeros. */
static void expand_metadata(const warp_t *warp, const warp_reg_t *metadata, matrix_a_t *a) {
    const instruction_t *insn = warp->current;
    const operand_tables_t *tables = &tables_by_size[insn->matrix.a.bits == 8];
    const unsigned legal = insn->matrix.ordered ? ORDERED_NIBBLES : DISTINCT_NIBBLES;
    for (unsigned row = 0; row < MMA_M; row++) {
        for (unsigned column = 0; column < stored_k(insn); column++) {
            const metadata_place_t at = tables->metadata[insn->matrix.selector][row][column / 2];
            const unsigned nibble = metadata->lane[at.lane] >> 4 * at.nibble & 15;
            if (!(legal >> nibble & 1) && (nibble || a->values[row][column] != 0))
                fault(warp, at.lane, FAILURE_UNDEFINED,
                      "illegal sparse metadata: nibble %u of 0x%08x is 0x%x", at.nibble,
                      metadata->lane[at.lane], nibble);
            a->b_rows[row][column] = b_rows[column][nibble];
        }
    }
}

VECTORIZED void arrange_a(const warp_t *warp, const fragment_t *elements, element_order_t order,
                          const warp_reg_t *metadata, matrix_a_t *out) {
    const instruction_t *insn = warp->current;
    const operand_tables_t *tables = &tables_by_size[insn->matrix.a.bits == 8];
    const size_t width = stored_k(insn);
    float rows[MMA_M][MAX_STORED_K];
    for (size_t row = 0; row < MMA_M; row++) {
        if (order == FROM_MEMORY)
            memcpy(rows[row], elements->values + row * width, width * sizeof(float));
        else
            for (size_t k = 0; k < width; k++)
                rows[row][k] = elements->values[tables->a[row][k]];
    }
    for (size_t row = 0; row < MMA_M; row++) {
        split_elements(rows[row], width, insn->matrix.a, out->values[row], out->exponents[row]);
        memcpy(out->b_rows[row], dense_b_rows, sizeof dense_b_rows);
    }
    if (insn->matrix.sparse)
        expand_metadata(warp, metadata, out);
}

VECTORIZED void arrange_b(const warp_t *warp, const fragment_t *elements, element_order_t order,
                          matrix_b_t *out) {
    const instruction_t *insn = warp->current;
    const operand_tables_t *tables = &tables_by_size[insn->matrix.b.bits == 8];
    const size_t height = dense_k(insn);
    float rows[MAX_K * MMA_N];
    for (size_t k = 0; k < height; k++)
        for (size_t column = 0; column < MMA_N; column++)
            rows[k * MMA_N + column] =
                elements->values[order == FROM_MEMORY ? column * height + k : tables->b[k][column]];
    split_elements(rows, height * MMA_N, insn->matrix.b, (double *)out->values,
                   (int32_t *)out->exponents);
}

INLINE double power_of_two(int32_t exponent) {
    return f64_value((uint64_t)(exponent + F64_BIAS) << F64_FRACTION_BITS);
}

/* Half a row of B or of the sums. The compiler keeps these in registers, as it would not arrays. */
typedef double half_row_t __attribute__((vector_size(MMA_N / 2 * sizeof(double)), may_alias));

typedef int32_t exponent_row_t __attribute__((vector_size(MMA_N * sizeof(int32_t)), may_alias));

INLINE void keep_larger(exponent_row_t *largest, const exponent_row_t *others) {
    const exponent_row_t is_larger = *others > *largest;
    *largest = (*others & is_larger) | (*largest & ~is_larger);
}

INLINE void add_truncated(half_row_t *sums, const half_row_t *terms) {
    *sums += (half_row_t){trunc((*terms)[0]), trunc((*terms)[1]), trunc((*terms)[2]),
                          trunc((*terms)[3])};
}

/* One step, for one row of A. Every value in it is exact in f64. */
INLINE void add_run(const matrix_a_t *a, const matrix_b_t *b, unsigned row, size_t first,
                    size_t length, int32_t bits, uint32_t accumulators[MMA_N]) {
    const uint64_t result_mask =
        UINT64_MAX << (F64_FRACTION_BITS - (bits < F32_FRACTION_BITS ? bits : F32_FRACTION_BITS));
    _Alignas(exponent_row_t) int32_t largest[MMA_N];
    _Alignas(half_row_t) double scales[MMA_N], sums[MMA_N];
    EACH_COLUMN(column)
    largest[column] = exponent_of(f32_value(accumulators[column]), MIN_F32_EXPONENT);
#pragma GCC unroll 32
    for (size_t k = first; k < first + length; k++) {
        const exponent_row_t exponents =
            a->exponents[row][k] + *(const exponent_row_t *)b->exponents[a->b_rows[row][k]];
        keep_larger((exponent_row_t *)largest, &exponents);
    }
    EACH_COLUMN(column) {
        scales[column] = power_of_two(bits - largest[column]);
        sums[column] = trunc(f32_value(accumulators[column]) * scales[column]);
    }
#pragma GCC unroll 32
    for (size_t k = first; k < first + length; k++) {
        const half_row_t *values = (const half_row_t *)b->values[a->b_rows[row][k]];
        for (size_t half = 0; half < 2; half++) {
            const half_row_t terms =
                a->values[row][k] * values[half] * ((half_row_t *)scales)[half];
            add_truncated((half_row_t *)sums + half, &terms);
        }
    }
    EACH_COLUMN(column) {
        const double sum = sums[column] * power_of_two(largest[column] - bits);
        accumulators[column] = f32_result((float)f64_value(f64_bits(sum) & result_mask));
    }
}

INLINE void add_runs(const instruction_t *insn, const matrix_a_t *a, const matrix_b_t *b,
                     size_t length, uint32_t *accumulators) {
    const int32_t bits = insn->matrix.fraction_bits;
    for (size_t k = 0, end = stored_k(insn); k < end; k += length)
        for (unsigned row = 0; row < MMA_M; row++)
            add_run(a, b, row, k, length, bits, accumulators + (size_t)row * MMA_N);
}

INLINE void add_integers(const instruction_t *insn, const matrix_a_t *a, const matrix_b_t *b,
                         unsigned row, uint32_t accumulators[MMA_N]) {
    const int64_t limit = insn->matrix.saturates ? INT32_MAX : INT64_MAX;
    _Alignas(half_row_t) double sums[MMA_N] = {0};
#pragma GCC unroll 32
    for (unsigned k = 0; k < MAX_STORED_K; k++) {
        const half_row_t *values = (const half_row_t *)b->values[a->b_rows[row][k]];
        for (size_t half = 0; half < 2; half++)
            ((half_row_t *)sums)[half] += a->values[row][k] * values[half];
    }
    EACH_COLUMN(column) {
        const int64_t sum = (int64_t)(int32_t)accumulators[column] + (int32_t)sums[column];
        accumulators[column] = (uint32_t)(sum > limit ? limit : sum < ~limit ? ~limit : sum);
    }
}

VECTORIZED void multiply_and_add(const warp_t *warp, const matrix_a_t *a, const matrix_b_t *b,
                                 warp_reg_t accumulators[FRAGMENT_WORDS]) {
    const instruction_t *insn = warp->current;
    const bool is_integer = insn->matrix.a.kind <= TYPE_SIGNED;
    uint32_t c[MMA_M * MMA_N];
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++)
        EACH_LANE(lane) c[c_index[word][lane]] = accumulators[word].lane[lane];
    if (is_integer) {
        for (unsigned row = 0; row < MMA_M; row++)
            add_integers(insn, a, b, row, c + (size_t)row * MMA_N);
    } else if (insn->matrix.run_length == 8) { /* as a constant, so that its loops unroll */
        add_runs(insn, a, b, 8, c);
    } else if (insn->matrix.run_length == 16) {
        add_runs(insn, a, b, 16, c);
    } else {
        add_runs(insn, a, b, 32, c);
    }
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++)
        EACH_LANE(lane) accumulators[word].lane[lane] = c[c_index[word][lane]];

    ptxsim_counters_t *counters = &warp->block->counters;
    *(insn->matrix.a.bits == 16 ? &counters->half_multiply_adds
      : is_integer              ? &counters->int8_multiply_adds
                   : &counters->fp8_multiply_adds) += (uint64_t)stored_k(insn) * MMA_M * MMA_N;
}
