## The pipeline.

libtools_a_SOURCES += \
    tuner/job/build.c tuner/job/bundle.c tuner/job/bundle.h tuner/job/convert.c \
    tuner/job/convert.h tuner/job/entries.c tuner/job/fallback.c tuner/job/globs.c \
    tuner/job/globs.h tuner/job/job.c tuner/job/job.h tuner/job/offers.c tuner/job/offers.h \
    tuner/job/model_type.c tuner/job/model_type.h tuner/job/sketch.c tuner/job/sketch.h \
    tuner/job/overrides.c tuner/job/plans.c tuner/job/plans.h tuner/job/recall.c \
    tuner/job/schedule.c tuner/job/schedule.h tuner/job/shard.c tuner/job/state.h \
    tuner/job/template_folder.c tuner/job/template_folder.h tuner/job/wishes.c \
    tuner/job/workshop.c tuner/job/workshop.h
