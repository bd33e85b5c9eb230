## Layers, and the importers of quantized checkpoints.

libtools_a_SOURCES += \
    weights/import/audit.c weights/import/audit.h weights/import/audit_keys.c \
    weights/import/audit_tensors.c weights/import/awq.c weights/import/bitnet.c \
    weights/import/bitsandbytes.c weights/import/bytes.c weights/import/catalog.c \
    weights/import/catalog.h weights/import/checkpoints.c weights/import/comfy.c \
    weights/import/comfy.h weights/import/compressed.c weights/import/families.h \
    weights/import/fields.c weights/import/fields.h weights/import/foreign.c weights/import/fp4.c \
    weights/import/ggml.c weights/import/ggml_blocks.c weights/import/ggml_blocks.h \
    weights/import/gptq.c weights/import/groups.c weights/import/groups.h weights/import/layer.c \
    weights/import/layer.h weights/import/lora.c weights/import/lora_scale.c \
    weights/import/lora_scale.h weights/import/module.c weights/import/module.h \
    weights/import/multipliers.c weights/import/naming.c weights/import/naming.h \
    weights/import/orientation.c weights/import/orientation.h weights/import/patterns.c \
    weights/import/patterns.h weights/import/plain.c weights/import/plain.h \
    weights/import/rescale.c weights/import/rescale.h weights/import/rotations.c \
    weights/import/scaled.c weights/import/scaled.h weights/import/selection.c \
    weights/import/selection.h weights/import/settings.c weights/import/settings.h \
    weights/import/update.c weights/import/update.h
