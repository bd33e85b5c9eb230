## Fitting. Only low rank needs BLAS.

libtools_a_SOURCES += weights/quantize/blas.c weights/quantize/blas.h weights/quantize/lowrank.c
weights/quantize/blas.$(OBJEXT): config.h

libpacking_a_SOURCES += \
    weights/quantize/balance.c weights/quantize/balance.h \
    weights/quantize/error_metric.c weights/quantize/error_metric.h \
    weights/quantize/cells.c weights/quantize/cells.h weights/quantize/dense.c weights/quantize/dense.h \
    weights/quantize/encode.c weights/quantize/encode.h weights/quantize/exact.c weights/quantize/exact.h \
    weights/quantize/fidelity.c weights/quantize/grid.c weights/quantize/grid.h \
    weights/quantize/kmeans.c weights/quantize/kmeans.h weights/quantize/levels.h weights/quantize/lowrank.h \
    weights/quantize/offers.c weights/quantize/offers.h weights/quantize/outliers.c weights/quantize/outliers.h \
    weights/quantize/palette.h weights/quantize/palette_fit.c weights/quantize/palette_recover.c \
    weights/quantize/pruning.c weights/quantize/pruning.h weights/quantize/scales.c weights/quantize/scales.h \
    weights/quantize/source.c weights/quantize/source.h
