## Matrices, formats and packers.

libtools_a_SOURCES += weights/layout/packed_file_disk.c

libpacking_a_SOURCES += \
    weights/formats/aliases.c weights/formats/aliases.h \
    weights/formats/activations.c weights/formats/activations.h weights/formats/encoded.c \
    weights/formats/encoded.h weights/formats/format.c weights/formats/format.h \
    weights/formats/ggml_blocks.c weights/formats/ggml_blocks.h \
    weights/formats/ggml_layout.h weights/formats/ggml_pack.c \
    weights/formats/half.h weights/formats/huge_pages.h \
    weights/formats/minifloat.c weights/formats/minifloat.h \
    weights/formats/names.c weights/formats/names.h weights/formats/reference_gemm.c \
    weights/formats/reference_gemm.h weights/formats/tolerance.c \
    weights/formats/tolerance.h weights/layout/fragments.c weights/layout/fragments.h \
    weights/layout/strips.c weights/layout/strips.h weights/layout/transfer.c weights/layout/transfer.h \
    weights/limits.h weights/matrix.c weights/matrix.h weights/layout/packer.c weights/layout/packer.h \
    weights/layout/panels.c weights/layout/panels.h weights/layout/signature.c weights/layout/packed_file.c \
    weights/layout/packed_file.h weights/row_reader.c weights/row_reader.h
