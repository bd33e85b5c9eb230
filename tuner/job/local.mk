## The pipeline.

libtools_a_SOURCES += \
    tuner/job/build.c tuner/job/entries.c tuner/job/job.c tuner/job/job.h tuner/job/overrides.c \
    tuner/job/overrides.h tuner/job/recall.c tuner/job/schedule.c tuner/job/schedule.h \
    tuner/job/state.h tuner/job/targets.c tuner/job/targets.h tuner/job/wishes.c
