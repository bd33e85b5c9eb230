## Verification, timing, the worker and the search.

libtools_a_SOURCES += \
    tuner/verify/answers.c tuner/verify/answers.h \
    tuner/verify/harness.c tuner/verify/harness.h \
    tuner/verify/pairwise.c tuner/verify/pairwise.h \
    tuner/verify/patterns.c tuner/verify/patterns.h \
    tuner/verify/shared.c tuner/verify/shared.h \
    tuner/verify/shipped.c tuner/verify/shipped.h \
    tuner/verify/verify.c tuner/verify/verify.h

libtools_a_SOURCES += \
    tuner/timing/limits.c tuner/timing/limits.h \
    tuner/timing/race.c \
    tuner/timing/samples.c tuner/timing/samples.h \
    tuner/timing/speeds.c tuner/timing/speeds.h \
    tuner/timing/sweep.c tuner/timing/sweep.h \
    tuner/timing/timing.c tuner/timing/timing.h

libtools_a_SOURCES += \
    tuner/worker/loaded.c tuner/worker/loaded.h \
    tuner/worker/protocol.h \
    tuner/worker/serve.c \
    tuner/worker/worker.c tuner/worker/worker.h

libtools_a_SOURCES += \
    tuner/search/entrants.c tuner/search/entrants.h \
    tuner/search/forecast.c tuner/search/forecast.h \
    tuner/search/gates.c tuner/search/gates.h \
    tuner/search/heat.c tuner/search/heat.h \
    tuner/search/plans.c tuner/search/plans.h \
    tuner/search/programme.c tuner/search/programme.h \
    tuner/search/record.c tuner/search/record.h \
    tuner/search/reference.c tuner/search/reference.h \
    tuner/search/search.c tuner/search/search.h \
    tuner/search/tuning.h \
    tuner/search/winners.c tuner/search/winners.h
