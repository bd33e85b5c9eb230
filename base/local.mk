## Errors, memory, files and processes.

libtools_a_SOURCES += \
    base/cleanup.c base/cleanup.h base/clock.h base/digest.c base/digest.h base/embedded.h \
    base/flush.c base/flush.h \
    base/json.c base/json.h base/log.c base/log.h \
    base/process.c \
    base/process.h base/random.h base/replace.c base/temp_files.c base/temp_files.h \
    base/text.c \
    base/text.h
libtools_a_SOURCES += base/thread_clock.c base/thread_clock.h

## What libopscope-pack and the Python package are made from too; see libpack/local.mk.
libpacking_a_SOURCES = \
    base/buffer.c base/buffer.h base/simd.h base/memory.c base/memory.h base/parallel.c \
    base/parallel.h base/status.c base/status.h base/memory_limit.c base/memory_limit.h \
    base/files.c base/files.h base/shared_library.c base/shared_library.h
