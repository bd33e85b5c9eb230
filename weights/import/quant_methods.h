/* The importers of quantized checkpoints, a file for each quantization method. */
#ifndef WEIGHTS_IMPORT_QUANT_METHODS_H
#define WEIGHTS_IMPORT_QUANT_METHODS_H

#include "weights/import/module.h"

/* Describes the module as a layer, whose tensors[0] starts as the anchor. It takes every tensor of
 * the module before it checks any, and BAD_INPUT is the layer's refusal. If the module is not in
 * its method's layout, it takes nothing and leaves `import` NULL. */
typedef status_t layer_describer_t(const module_t *module, layer_t *out);

layer_describer_t describe_gptq, describe_awq;
layer_describer_t describe_pack_quantized, describe_sparse_bitmask;
layer_describer_t describe_packed_fp4, describe_modelopt_fp4, describe_mxfp4_blocks;
layer_describer_t describe_scaled_bytes, describe_bare_fp8;
layer_describer_t describe_bitsandbytes_4bit, describe_llm_int8;
layer_describer_t describe_bitnet, describe_mlx;

/* Adds the deltas of LoRA adapters, and refuses those of other adapters. */
status_t find_lora_layers(catalog_t *catalog);

/* Fails if the config names a quantizer that no importer reads. */
status_t require_known_method(const tensor_file_t *file);

/* Refuse the modules of other quantizers: those that can be told by a tensor's name, before the
 * importers look, and afterwards whatever has codes and something like scales. */
status_t refuse_unsupported_modules(catalog_t *catalog);
status_t refuse_unknown_modules(catalog_t *catalog);
/* Last, in a file that says it is quantized, the integer weights that no importer took. */
status_t refuse_unread_codes(catalog_t *catalog);

#endif
