## Matrices, formats and packers.

libtools_a_SOURCES += weights/formats/product.c weights/formats/product.h weights/pack/store_file.c

libpacking_a_SOURCES += \
    weights/formats/activations.c weights/formats/activations.h weights/formats/encoded.c \
    weights/formats/encoded.h weights/formats/format.c weights/formats/format.h \
    weights/formats/half.h weights/formats/minifloat.c weights/formats/minifloat.h \
    weights/formats/names.c weights/formats/names.h weights/formats/precision.c \
    weights/formats/precision.h weights/pack/fragments.c weights/pack/fragments.h \
    weights/pack/strips.c weights/pack/strips.h weights/pack/transfer.c weights/pack/transfer.h \
    weights/limits.h weights/matrix.c weights/matrix.h weights/pack/packer.c weights/pack/packer.h \
    weights/pack/panels.c weights/pack/panels.h weights/pack/signature.c weights/pack/store.c \
    weights/pack/store.h weights/rows.c weights/rows.h
