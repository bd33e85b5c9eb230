## The gate against an earlier report.

libtools_a_SOURCES += \
    tuner/baseline/baseline.c tuner/baseline/baseline.h tuner/baseline/compare.c \
    tuner/baseline/compare.h tuner/baseline/entries.h tuner/baseline/judge.c tuner/baseline/retime.c

EXTRA_DIST += bench/gate.py
