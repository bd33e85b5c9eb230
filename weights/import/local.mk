## Layers, and the importers of quantized checkpoints.

libtools_a_SOURCES += \
    weights/import/catalog.c weights/import/catalog.h weights/import/checkpoints.c \
    weights/import/ggml.c weights/import/layer.c weights/import/layer.h weights/import/plain.c \
    weights/import/plain.h weights/import/selection.c weights/import/selection.h
