## Layers, and the importers of quantized checkpoints.

importer_sources = \
    weights/import/validate.c weights/import/validate.h weights/import/validate_keys.c \
    weights/import/validate_tensors.c weights/import/awq.c weights/import/bitnet.c \
    weights/import/bitsandbytes.c weights/import/fp8_int8.c weights/import/catalog.c \
    weights/import/catalog.h weights/import/checkpoints.c weights/import/comfy.c \
    weights/import/comfy.h weights/import/compressed_tensors.c weights/import/quant_methods.h \
    weights/import/bit_fields.c weights/import/bit_fields.h weights/import/unsupported.c weights/import/fp4.c \
    weights/import/ggml.c weights/import/ggml.h \
    weights/import/gptq.c weights/import/groups.c weights/import/groups.h weights/import/layer.c \
    weights/import/layer.h weights/import/lora.c weights/import/lora_scale.c \
    weights/import/lora_scale.h weights/import/module.c weights/import/module.h \
    weights/import/multipliers.c weights/import/tensor_names.c weights/import/tensor_names.h \
    weights/import/orientation.c weights/import/orientation.h weights/import/module_regex.c \
    weights/import/module_regex.h weights/import/plain.c weights/import/plain.h \
    weights/import/rescale.c weights/import/rescale.h weights/import/rotations.c \
    weights/import/scaled_codes.c weights/import/scaled_codes.h weights/import/selection.c \
    weights/import/selection.h weights/import/config_keys.c weights/import/config_keys.h \
    weights/import/lora_delta.c weights/import/lora_delta.h \
    weights/import/graph.c weights/import/graph.h weights/import/onnx_codes.c weights/import/mlx.c \
    weights/import/fp4.h
libtools_a_SOURCES += $(importer_sources)
