## The pipeline, lock files, baselines and the cache commands.

libtools_a_SOURCES += \
    pipeline/build.c \
    pipeline/bundle.c pipeline/bundle.h \
    pipeline/convert.c pipeline/convert.h \
    pipeline/entries.c \
    pipeline/fallback.c \
    pipeline/globs.c pipeline/globs.h \
    pipeline/pipeline.c pipeline/pipeline.h \
    pipeline/model_type.c pipeline/model_type.h \
    pipeline/available_formats.c pipeline/available_formats.h \
    pipeline/overrides.c \
    pipeline/plans.c pipeline/plans.h \
    pipeline/recall.c \
    pipeline/schedule.c pipeline/schedule.h \
    pipeline/shard.c \
    pipeline/sketch.c pipeline/sketch.h \
    pipeline/state.h \
    pipeline/template_folder.c pipeline/template_folder.h \
    pipeline/wishes.c \
    pipeline/tuning_context.c pipeline/tuning_context.h

libtools_a_SOURCES += \
    pipeline/lock/devices.c pipeline/lock/devices.h \
    pipeline/lock/drift.c pipeline/lock/drift.h \
    pipeline/lock/file.c pipeline/lock/file.h \
    pipeline/lock/lock.c pipeline/lock/lock.h

libtools_a_SOURCES += \
    pipeline/baseline/baseline.c pipeline/baseline/baseline.h \
    pipeline/baseline/compare.c pipeline/baseline/compare.h \
    pipeline/baseline/entries.h \
    pipeline/baseline/check.c \
    pipeline/baseline/retime.c

libtools_a_SOURCES += \
    pipeline/cache_commands/verify_winner.c pipeline/cache_commands/verify_winner.h \
    pipeline/cache_commands/catalog.c pipeline/cache_commands/catalog.h \
    pipeline/cache_commands/export.c \
    pipeline/cache_commands/merge.c \
    pipeline/cache_commands/prune.c \
    pipeline/cache_commands/commands.c pipeline/cache_commands/commands.h \
    pipeline/cache_commands/verify.c
