## What opscope-cache does.

libtools_a_SOURCES += \
    tuner/stock/assay.c tuner/stock/assay.h tuner/stock/catalog.c tuner/stock/catalog.h \
    tuner/stock/export.c tuner/stock/merge.c tuner/stock/prune.c tuner/stock/stock.c \
    tuner/stock/stock.h tuner/stock/verify.c
