## Verification and timing.

libtools_a_SOURCES += \
    tuner/check/answers.c tuner/check/answers.h tuner/check/harness.c tuner/check/harness.h \
    tuner/check/limits.c tuner/check/limits.h tuner/check/pairwise.c tuner/check/pairwise.h \
    tuner/check/loaded.c tuner/check/loaded.h tuner/check/patterns.c tuner/check/patterns.h \
    tuner/check/protocol.h tuner/check/race.c tuner/check/serve.c tuner/check/shared.c tuner/check/shared.h \
    tuner/check/samples.c tuner/check/samples.h tuner/check/shipped.c tuner/check/shipped.h \
    tuner/check/speeds.c tuner/check/speeds.h tuner/check/sweep.c tuner/check/sweep.h tuner/check/target.c tuner/check/target.h \
    tuner/check/timing.c tuner/check/timing.h tuner/check/verify.c tuner/check/verify.h \
    tuner/check/worker.c tuner/check/worker.h
