## The gate against an earlier report.

libtools_a_SOURCES += \
    tuner/baseline/baseline.c tuner/baseline/baseline.h
