/* The keys that each quantizer writes, in old releases and new, and that are used or harmless.
 * Most say how it calibrated, what it left out, or how activations are rounded. */
#include "weights/import/comfy.h"
#include "weights/import/config_keys.h"
#include "weights/import/tensor_names.h"
#include "weights/import/validate.h"

static const char *const any_quantizer[] = {
    "@(modules_to_not_convert|modules_to_convert|ignore|ignored_layers|exclude_modules)",
    "@(dequantize|kv_cache_scheme|kv_cache_quant_algo|packed_modules_mapping|producer|provider)",
    "@(transformers_version|_name_or_path|lm_head_quantized|attention_input_activations)",
    "transform_config", /* which refuse_rotated_layers() reads */
    NULL};

/* GPTQModel writes these whatever its method. */
static const char *const gptqmodel[] = {
    "@(meta|lm_head|activation|adapter|desc_act|sym|group_size|rotation|pack_impl)",
    "pack_dtype=?(torch.)int32",
    "dynamic/*/@(bits|group_size|sym|desc_act|act_group_aware|static_groups)",
    "dynamic/*/@(mse|damp_percent|damp_auto_increment|gptaq|fallback|hessian)",
    "dynamic/*/pack_dtype=?(torch.)int32",
    NULL};

static const char *const gptq[] = {
    "?(quant_)method=@(gptq|awq)",
    "@(bits|w_bit|wbits|q_group_size|zero_point|format|checkpoint_format|version|backend)",
    "@(damp_percent|damp_auto_increment|static_groups|true_sequential|act_group_aware|hyb_act|mse)",
    "@(model_name_or_path|model_file_base_name|awq_gemm_checkpoint)",
    /* transformers and optimum */
    "@(batch_size|block_name_to_quantize|cache_block_outputs|dataset|tokenizer|pad_token_id)",
    "@(max_input_length|model_seqlen|module_name_preceding_first_block)",
    "@(modules_in_block_to_quantize|use_cuda_fp16|use_exllama|disable_exllama?(v2)|exllama_config)",
    "@(do_fuse|fuse_max_seq_len|modules_to_fuse)", NULL};

/* In its own format, and when it exports in GPTQ's and AWQ's. */
static const char *const auto_round[] = {
    "quant_method=auto-round",
    "packing_format=auto_round?(:?(auto_)@(gptq|awq)|:gptqmodel)",
    "extra_config/*/@(bits|group_size|sym|act_@(bits|data_type|dynamic|group_size|sym))",
    "extra_config/*/data_type=@(int|float|fp|?(b)f?(p|loat)16)",
    "@(supported_types|model_free|enable_alg_ext)",
    "@(autoround_version|iters|lr|minmax_lr|amp|nsamples|n_samples|seqlen|train_bs|scale_dtype)",
    "@(enable_minmax_tuning|enable_quanted_input|use_quant_input|enable_norm_bias_tuning)",
    "@(gradient_accumulate_steps|low_gpu_mem_usage|quant_block_list|to_quant_block_names)",
    "@(act_@(bits|data_type|dynamic|group_size|sym)|static_@(kv|attention)_@(dtype|granularity))",
    "data_type=int",
    NULL};

#define COMPRESSED_FORMATS                                 \
    "@(dense|fakequant|mixed-precision|sparse-24-bitmask|" \
    "@(int|float|naive|pack|mxfp8|nvfp4-pack|mxfp4-pack)-quantized)"

static const char *const compressed[] = {
    "quant_method=compressed-tensors",
    ("format=" COMPRESSED_FORMATS),
    ("config_groups/*/format=" COMPRESSED_FORMATS),
    "@(version|quantization_status|global_compression_ratio|run_compressed)",
    "@(use_optimized_inference|sparsity_config|moe_sparsity_config)",
    "config_groups/*/@(targets|input_activations|output_activations)",
    "config_groups/*/weights/@(num_bits|symmetric|group_size|block_structure|dynamic|actorder)",
    "config_groups/*/weights/@(scale_dtype|zp_dtype|observer|observer_kwargs)",
    "config_groups/*/weights/type=@(int|float)",
    "config_groups/*/weights/strategy=@(tensor|channel|group|block|tensor_group)",
    NULL};

static const char *const fp8[] = {
    "?(quant_)method=@(fp8|fbgemm_fp8|mxfp8|mxfp4)",
    "@(activation_scheme|activation_scale_ub|weight_block_size|expert_dtype)",
    "@(weight_per_tensor|act_per_tensor|is_checkpoint_fp8_serialized|weight_scale_method)",
    "@(fmt|format|checkpoint_format|store_dtype)=?(float8_)@(e4m3?(fn)|e5m2|fp8)",
    "scale_fmt=@(float|ue8m0)",
    "weight_scale_semantics=inverse",
    "bits=8",
    NULL};

/* It writes its settings twice: in a file of its own, and in config.json in compressed-tensors'
 * terms. */
#define MODELOPT_KEY(glob) (glob), ("hf_quant_config.json/quantization/" glob)
#define MODELOPT_ALGORITHMS "FP8?(_PER_CHANNEL_PER_TOKEN|_PB_WO)|?(W4A16_)NVFP4"

static const char *const modelopt[] = {
    "quant_method=modelopt",
    "hf_quant_config.json/producer",
    MODELOPT_KEY("@(kv_cache_*|exclude_modules|group_size)"),
    MODELOPT_KEY("quant_algo=@(MIXED_PRECISION|" MODELOPT_ALGORITHMS ")"),
    MODELOPT_KEY("quantized_layers/*/quant_algo=@(" MODELOPT_ALGORITHMS ")"),
    MODELOPT_KEY("quantized_layers/*/group_size"),
    NULL};

/* A module's own entry may be `true`, for the usual settings. mlx-lm writes all this twice too. */
#define MLX_KEY(glob) (glob), ("quantization/" glob)
#define MLX_MODES "mode=@(affine|mxfp4|mxfp8|nvfp4)"

static const char *const mlx[] = {MLX_KEY("@(bits|group_size)"),   MLX_KEY(MLX_MODES),
                                  MLX_KEY("*/@(bits|group_size)"), MLX_KEY("*/" MLX_MODES),
                                  MLX_KEY("@(*.*|lm_head)=true"),  NULL};

static const char *const mxfp4[] = {"quant_method=mxfp4", NULL};

static const char *const bitsandbytes[] = {
    "quant_method=bitsandbytes", "?(_)load_in_@(4|8)bit",
    "bnb_4bit_@(compute_dtype|quant_storage|quant_type|use_double_quant)",
    "llm_int8_@(enable_fp32_cpu_offload|has_fp16_weight|skip_modules|threshold)", NULL};

static const char *const bitnet[] = {"quant_method=bitnet",
                                     "@(linear_class|use_rms_norm|rms_norm_eps)",
                                     "quantization_mode=@(offline|online)", NULL};

enum { MAX_LISTS = 6 };

static const char *const *const keys_by_quant_method[QUANT_METHOD_COUNT][MAX_LISTS] = {
    [QUANT_METHOD_GPTQ] = {any_quantizer, gptq, gptqmodel, auto_round},
    [QUANT_METHOD_COMPRESSED_TENSORS] = {any_quantizer, compressed},
    [QUANT_METHOD_FP8_INT8] = {any_quantizer, compressed, fp8, gptqmodel, modelopt},
    [QUANT_METHOD_MODELOPT_FP4] = {any_quantizer, compressed, modelopt},
    [QUANT_METHOD_MLX] = {any_quantizer, mlx},
    [QUANT_METHOD_MXFP4] = {any_quantizer, mxfp4},
    [QUANT_METHOD_BITSANDBYTES] = {any_quantizer, bitsandbytes},
    [QUANT_METHOD_BITNET] = {any_quantizer, bitnet}};

/* Outside a quantization config, only keys with such names are about the weights' storage. */
static const char *const storage_words[] = {"*quant*",       "bits",        "wbits",    "*[._]bit",
                                            "*[._]bits",     "*bit_width*", "*packed*", "packing*",
                                            "*[._]packing*", "pack_*",      "*swizzl*", NULL};

/* Models that quantize sound, pictures or their cache, or that predict quantiles, have such words
 * too. */
static const char *const codec_words[] = {"*quantizers*",
                                          "*quantizer_*",
                                          "*quantile*",
                                          "*vector_quant*",
                                          "*quantization_@(dim|levels)",
                                          "*quant_conv",
                                          "*cache*",
                                          "label2id",
                                          NULL};

static status_t require_known_model_keys(const catalog_t *catalog, quant_method_t quant_method) {
    static const char *const harmless[] = {JOINED_CONFIGS, "quantization_embeddings", NULL};
    static const char *const chatglm[] = {"quantization_bit=@(4|8)", NULL};
    static const char *const *const own_keys[QUANT_METHOD_COUNT] = {
        [QUANT_METHOD_FP8_INT8] = chatglm, [QUANT_METHOD_MLX] = mlx};
    return require_known_settings(catalog, catalog->file->config,
                                  &(key_rules_t){.source = "config.json",
                                                 KEY_LISTS(harmless, own_keys[quant_method]),
                                                 storage_words,
                                                 codec_words});
}

static status_t require_known_header_keys(const catalog_t *catalog) {
    static const char *const harmless[] = {"general.quantization_version=@(1|2)",
                                           "*quantized_@(by|at|on)",
                                           "*.quantize_version",
                                           "quantize.imatrix.*",
                                           "@(ss_|modelspec.)*",
                                           "gptq_bits",
                                           "gptq_quant_method=gptq",
                                           COMFY_HEADER_KEY,
                                           NULL};
    return require_known_settings(
        catalog, catalog->file->metadata,
        &(key_rules_t){.source = "its header", KEY_LISTS(harmless), storage_words, codec_words});
}

static status_t require_known_quantization(const catalog_t *catalog,
                                           const char *const *const *known) {
    return require_known_settings(catalog, catalog->file->quantization,
                                  &(key_rules_t){.source = "its quantization config", known});
}

status_t require_known_keys(const catalog_t *catalog, quant_method_t quant_method) {
    if (catalog->file->config_error)
        return FAIL(BAD_INPUT, "its config may say what its tensors mean, and cannot be read: %s",
                    catalog->file->config_error);
    if (quant_method == QUANT_METHOD_LORA)
        return OK;
    TRY(require_known_quantization(catalog, keys_by_quant_method[quant_method]));
    TRY(require_known_model_keys(catalog, quant_method));
    return require_known_header_keys(catalog);
}

/* Beside quantized layers, floats are what the quantizer left alone. Otherwise they are what its
 * config is about. */
status_t require_known_keys_for_floats(const catalog_t *catalog) {
    for (size_t i = 0; i < catalog->count; i++)
        if (!layer_is_float(&catalog->layers[i]))
            return OK;
    return require_known_quantization(catalog,
                                      KEY_LISTS(any_quantizer, gptqmodel, gptq, auto_round,
                                                compressed, fp8, modelopt, bitsandbytes, bitnet));
}
