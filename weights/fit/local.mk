## Fitting. Only low rank needs BLAS.

libtools_a_SOURCES += weights/fit/blas.c weights/fit/blas.h weights/fit/lowrank.c
weights/fit/blas.$(OBJEXT): config.h

libpacking_a_SOURCES += \
    weights/fit/balance.c weights/fit/balance.h \
    weights/fit/error_metric.c weights/fit/error_metric.h \
    weights/fit/cells.c weights/fit/cells.h weights/fit/dense.c weights/fit/dense.h \
    weights/fit/encode.c weights/fit/encode.h weights/fit/exact.c weights/fit/exact.h \
    weights/fit/fidelity.c weights/fit/grid.c weights/fit/grid.h \
    weights/fit/kmeans.c weights/fit/kmeans.h weights/fit/levels.h weights/fit/lowrank.h \
    weights/fit/offers.c weights/fit/offers.h weights/fit/outliers.c weights/fit/outliers.h \
    weights/fit/palette.h weights/fit/palette_fit.c weights/fit/palette_recover.c \
    weights/fit/pruning.c weights/fit/pruning.h weights/fit/scales.c weights/fit/scales.h \
    weights/fit/source.c weights/fit/source.h
