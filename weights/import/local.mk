## Layers, and the importers of quantized checkpoints.

libtools_a_SOURCES += \
    weights/import/awq.c weights/import/bitnet.c weights/import/bitsandbytes.c \
    weights/import/bytes.c weights/import/catalog.c weights/import/catalog.h \
    weights/import/checkpoints.c weights/import/compressed.c weights/import/families.h \
    weights/import/fields.c weights/import/fields.h weights/import/foreign.c weights/import/fp4.c \
    weights/import/ggml.c weights/import/ggml_blocks.c weights/import/ggml_blocks.h \
    weights/import/gptq.c weights/import/groups.c weights/import/groups.h weights/import/layer.c \
    weights/import/layer.h weights/import/lora.c weights/import/module.c weights/import/module.h \
    weights/import/patterns.c weights/import/patterns.h weights/import/plain.c \
    weights/import/plain.h weights/import/scaled.c weights/import/scaled.h \
    weights/import/selection.c weights/import/selection.h weights/import/update.c \
    weights/import/update.h
