## Errors, memory, files and processes.

libtools_a_SOURCES += \
    base/buffer.c base/buffer.h base/clock.h base/digest.c base/digest.h base/embedded.h \
    base/files.c base/files.h base/json.c base/json.h base/lanes.h base/log.c base/log.h \
    base/memory.c base/memory.h base/parallel.c base/parallel.h base/process.c base/process.h \
    base/random.h base/status.c base/status.h
