/* Writes a kernel's source: its #define lines, then the templates that its format and tiling
 * need. */
#include "gen/gpu/source.h"
#include "gen/cuda/kernel.h"

static void define_type(buffer_t *out, const char *name, operand_type_t type) {
    buffer_printf(out, "#define %s %s\n", name, operand_type_name(type));
}

static void define_weights(const cuda_kernel_t *kernel, buffer_t *out) {
    const encoding_t *encoding = &kernel->shape.encoding;
    gpu_define_encoding(out, encoding);
    if (encoding->map == MAP_TABLE)
        define_number(out, "LUT_ENTRY_BYTES", fragment_lut_entry_bytes(encoding));
    define_number(out, "TWO_LEVEL", encoding->scale_type == SCALES_TWO_LEVEL);
    define_number(out, "GROUP_K", kernel->layout.group_k);
    define_number(out, "GATHERED", encoding->gathered);
    define_number(out, "COLUMN_SCALED", encoding->column_scaled);
    define_number(out, "W_TILE_BYTES", kernel->layout.tile_bytes);
}

static void define_activations(const cuda_kernel_t *kernel, buffer_t *out) {
    buffer_printf(out, "\n/* X and Y. */\n");
    define_type(out, "X_TYPE", (operand_type_t)kernel->x_type);
    define_type(out, "OUTPUT_TYPE", (operand_type_t)kernel->output_type);
    define_x_quantization(out, &kernel->activations, define_float);
}

static void define_operands(const cuda_operands_t *operands, buffer_t *out) {
    buffer_printf(out, "\n/* The operands of %s. */\n",
                  instruction_name(operands->instruction, operands->is_wgmma));
    define_type(out, "W_OPERAND_TYPE", operands->w_type);
    define_type(out, "PACKED_X_TYPE", operands->x_type);
    define_type(out, "DEQUANTIZE_TYPE", operands->dequantize_type);
    define_number(out, "W_TERMS", operands->w_terms);
    define_number(out, "X_TERMS", operands->x_terms);
}

static void define_tiling(const cuda_kernel_t *kernel, buffer_t *out) {
    const unsigned *parameters = kernel->parameters;
    buffer_printf(out, "\n/* The tiling. */\n");
    define_number(out, "BLOCK_M", kernel->block_m);
    define_number(out, "BLOCK_N", kernel->block_n_frags * FRAGMENT_N);
    define_number(out, "BLOCK_K", kernel->layout.tile_k);
    define_number(out, "BLOCK_THREADS", kernel->block_threads);
    define_number(out, "SLICE_K", parameters[SLICE_K]);
    if (parameters[STAGES]) {
        define_number(out, "WARPS_M", parameters[WARPS_M]);
        define_number(out, "WARPS_N", parameters[WARPS_N]);
        define_number(out, "WARP_M", parameters[WARP_M]);
        define_number(out, "WARP_N", (size_t)parameters[WARP_N_FRAGS] * FRAGMENT_N);
        define_number(out, "STAGES", parameters[STAGES]);
    }
    define_number(out, "SPLIT_K", parameters[SPLIT_K] > 1);
    define_number(out, "PERSISTENT", is_persistent(kernel));
    define_number(out, "BLOCKS_PER_SM", kernel->blocks_per_sm);
    define_number(out, "BLOCK_WORKSPACE_BYTES", cuda_stream_k(kernel).bytes_per_block);
    define_number(out, "SHARED_BYTES", kernel->shared_bytes);
    define_number(out, "PACK_X_THREADS", PACK_X_THREADS);
    define_number(out, "PACK_X_BLOCK_M", pack_x_block_m(kernel));
}

/* asm numbers its operands: here the accumulators, and then the inputs of ptx_hopper.cuh. */
static void define_wgmma(const cuda_kernel_t *kernel, buffer_t *out) {
    const size_t sums = kernel->block_m / 2;
    define_number(out, "PRODUCER_THREADS", kernel->producer_threads);
    define_number(out, "PING_PONG", kernel->parameters[MAINLOOP] == WGMMA_PING_PONG);
    buffer_printf(out, "#define WGMMA_SHAPE \"m64n%zu\"\n#define WGMMA_D \"", kernel->block_m);
    for (size_t i = 0; i < sums; i++)
        buffer_printf(out, "%s%%%zu", i ? ", " : " {", i);
    buffer_printf(out, "}\"\n#define WGMMA_D_OPERANDS");
    for (size_t i = 0; i < sums; i++)
        buffer_printf(out, "%s WGMMA_SUM(%zu)", i ? "," : "", i);
    buffer_printf(out, "\n#define WGMMA_A_AND_B \", {%%%zu, %%%zu, %%%zu, %%%zu}, %%%zu\"\n", sums,
                  sums + 1, sums + 2, sums + 3, sums + 4);
    buffer_printf(out, "#define WGMMA_METADATA \", %%%zu, %%%zu\"\n", sums + 5, sums + 6);
    buffer_printf(out, "#define WGMMA_ADDS \", %%%zu\"\n", sums + 7);
}

static const char *dequantize_template(const cuda_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    if (encoding->map == MAP_TABLE)
        return uses_pair_lut(kernel) ? "cuda/dequantize/pair_lut.cuh" : "cuda/dequantize/lut.cuh";
    if (encoding->map == MAP_AFFINE)
        return "cuda/dequantize/affine.cuh";
    return is_wide_float(encoding) ? "cuda/dequantize/dense.cuh" : "cuda/dequantize/minifloat.cuh";
}

static void append_templates(const cuda_kernel_t *kernel, const template_set_t *templates,
                             buffer_t *out) {
    const cuda_instruction_t instruction = kernel->operands.instruction;
    const bool uses_tensor_cores = instruction != CUDA_CORES, is_wgmma = kernel->operands.is_wgmma,
               is_mma = uses_tensor_cores && !is_wgmma,
               is_8bit = instruction == MMA_S8 || instruction == MMA_FP8;
    const struct {
        bool is_needed;
        const char *name;
    } sequence[] = {
        {true, "cuda/ptx.cuh"},
        {is_wgmma, "cuda/ptx_hopper.cuh"},
        {true, "cuda/numbers.cuh"},
        {true, "cuda/launch.cuh"},
        {true, "cuda/tile_scheduler.cuh"},
        {true, "cuda/weight_tile.cuh"},
        {kernel->shape.encoding.map == MAP_TABLE, "cuda/dequantize/stored_lut.cuh"},
        {true, dequantize_template(kernel)},
        {true, "cuda/epilogue.cuh"},
        {true, "cuda/split_k.cuh"},
        {kernel->x_packing != X_IN_PLACE, "cuda/pack_x.cuh"},
        {uses_tensor_cores, is_8bit ? "cuda/operands/8bit.cuh" : "cuda/operands/16bit.cuh"},
        {is_8bit, instruction == MMA_S8 ? "cuda/operands/int8.cuh" : "cuda/operands/fp8.cuh"},
        {uses_tensor_cores, "cuda/mainloop/scale_blocks.cuh"},
        {!is_wgmma, "cuda/mainloop/sliced_k.cuh"},
        {!uses_tensor_cores, "cuda/mainloop/simt.cuh"},
        {is_mma, "cuda/mainloop/multistage.cuh"},
        {is_mma, "cuda/mainloop/mma.cuh"},
        {is_wgmma, "cuda/mainloop/producer.cuh"},
        {is_wgmma, "cuda/mainloop/wgmma.cuh"}};
    for (size_t i = 0; i < COUNT_OF(sequence); i++)
        if (sequence[i].is_needed)
            template_append(templates, sequence[i].name, out);
}

static const struct {
    const char *macro, *suffix;
} entry_points[] = {[STEP_PACK_X] = {"PACK_X", "pack_x"}, [STEP_GEMM] = {"GEMM", "gemm"}};

short_name_t cuda_symbol(const digest_t *source_digest, gpu_step_kind_t kind) {
    short_name_t symbol = {0};
    name_append(&symbol, "opscope_%.24s_%s", source_digest->hex, entry_points[kind].suffix);
    return symbol;
}

status_t cuda_source(const cuda_kernel_t *kernel, const template_set_t *templates, buffer_t *out,
                     digest_t *source_digest) {
    SCOPED(buffer_free) buffer_t body = {0};
    define_weights(kernel, &body);
    define_activations(kernel, &body);
    define_operands(&kernel->operands, &body);
    define_tiling(kernel, &body);
    if (kernel->operands.is_wgmma)
        define_wgmma(kernel, &body);
    append_templates(kernel, templates, &body);
    TRY(buffer_status(&body));
    *source_digest = digest_of(body.data, body.size);

    buffer_printf(out,
                  "/* Generated by opscope-gen; free for any use.\n * Compile with nvcc -arch=%s "
                  "-std=c++17, and never --use_fast_math. */\n",
                  kernel->arch->name);
    for (gpu_step_kind_t kind = 0; kind < COUNT_OF(entry_points); kind++)
        buffer_printf(out, "#define %s %s\n", entry_points[kind].macro,
                      cuda_symbol(source_digest, kind).text);
    buffer_append(out, body.data, body.size);
    return buffer_status(out);
}
