## The store, and writing libraries.

libtools_a_SOURCES += \
    cache/library.c cache/library.h cache/manifest.c cache/manifest.h cache/objects.c \
    cache/objects.h cache/staging.c cache/staging.h cache/store.c cache/store.h
