## Quantization. Only low rank and error feedback need BLAS, and libopscope-pack goes without it.

libpacking_a_SOURCES += \
    weights/quantize/available_formats.c weights/quantize/available_formats.h \
    weights/quantize/balance.c weights/quantize/balance.h \
    weights/quantize/blas.c weights/quantize/blas.h \
    weights/quantize/block_rounding.c weights/quantize/block_rounding.h \
    weights/quantize/error_feedback.c weights/quantize/error_feedback.h \
    weights/quantize/exact.c weights/quantize/exact.h \
    weights/quantize/hessian.c weights/quantize/hessian.h \
    weights/quantize/int16_rounding.c weights/quantize/int16_rounding.h \
    weights/quantize/kmeans.c weights/quantize/kmeans.h \
    weights/quantize/levels.h \
    weights/quantize/linear_algebra.c weights/quantize/linear_algebra.h \
    weights/quantize/lowrank.c weights/quantize/lowrank.h \
    weights/quantize/outliers.c weights/quantize/outliers.h \
    weights/quantize/palette.h \
    weights/quantize/palette_fit.c \
    weights/quantize/palette_recover.c \
    weights/quantize/pruning.c weights/quantize/pruning.h \
    weights/quantize/quantization_error.c weights/quantize/quantization_error.h \
    weights/quantize/quantize.c weights/quantize/quantize.h \
    weights/quantize/scalar_quantize.c weights/quantize/scalar_quantize.h \
    weights/quantize/scale_groups.c weights/quantize/scale_groups.h \
    weights/quantize/scale_recover.c weights/quantize/scale_recover.h \
    weights/quantize/scale_search.c weights/quantize/scale_search.h \
    weights/quantize/source.c weights/quantize/source.h \
    weights/quantize/weight_error.c weights/quantize/weight_error.h \
    weights/quantize/wide_float.c weights/quantize/wide_float.h
