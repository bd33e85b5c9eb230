## The pipeline and its stages, lock files, baselines and the cache commands.

libtools_a_SOURCES += \
    pipeline/available_formats.c pipeline/available_formats.h \
    pipeline/destination.c \
    pipeline/embeddings.c pipeline/embeddings.h \
    pipeline/fallback.c pipeline/fallback.h \
    pipeline/ggml_plans.c pipeline/ggml_plans.h \
    pipeline/globs.c pipeline/globs.h \
    pipeline/lookup.c pipeline/lookup.h \
    pipeline/model_type.c pipeline/model_type.h \
    pipeline/options.h \
    pipeline/overrides.c pipeline/overrides.h \
    pipeline/pipeline.c pipeline/pipeline.h \
    pipeline/plans.c pipeline/plans.h \
    pipeline/requests.c pipeline/requests.h \
    pipeline/result.c pipeline/result.h \
    pipeline/schedule.c pipeline/schedule.h \
    pipeline/shapes.c pipeline/shapes.h \
    pipeline/shard.c pipeline/shard.h \
    pipeline/sizes.c pipeline/sizes.h \
    pipeline/sketch.c pipeline/sketch.h \
    pipeline/string_map.c pipeline/string_map.h \
    pipeline/template_folder.c pipeline/template_folder.h \
    pipeline/tensor_format.c pipeline/tensor_format.h \
    pipeline/tuning_context.c pipeline/tuning_context.h \
    pipeline/warnings.c pipeline/warnings.h

libtools_a_SOURCES += \
    pipeline/stages/choose.c pipeline/stages/choose.h \
    pipeline/stages/pack.c pipeline/stages/pack.h \
    pipeline/stages/quantize.c pipeline/stages/quantize.h \
    pipeline/stages/read.c pipeline/stages/read.h \
    pipeline/stages/tune.c pipeline/stages/tune.h \
    pipeline/stages/verify.c pipeline/stages/verify.h \
    pipeline/stages/write.c pipeline/stages/write.h

libtools_a_SOURCES += \
    pipeline/lock/devices.c pipeline/lock/devices.h \
    pipeline/lock/drift.c pipeline/lock/drift.h \
    pipeline/lock/file.c pipeline/lock/file.h \
    pipeline/lock/lock.c pipeline/lock/lock.h

libtools_a_SOURCES += \
    pipeline/baseline/baseline.c pipeline/baseline/baseline.h \
    pipeline/baseline/check.c \
    pipeline/baseline/compare.c pipeline/baseline/compare.h \
    pipeline/baseline/entries.h \
    pipeline/baseline/retime.c

libtools_a_SOURCES += \
    pipeline/cache_commands/catalog.c pipeline/cache_commands/catalog.h \
    pipeline/cache_commands/commands.c pipeline/cache_commands/commands.h \
    pipeline/cache_commands/export.c \
    pipeline/cache_commands/merge.c \
    pipeline/cache_commands/prune.c \
    pipeline/cache_commands/verify.c \
    pipeline/cache_commands/verify_winner.c pipeline/cache_commands/verify_winner.h
