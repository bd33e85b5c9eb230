## The store, and writing libraries.

libtools_a_SOURCES += \
    cache/destination.c cache/destination.h cache/inventory.c cache/inventory.h cache/library.c \
    cache/library.h cache/manifest.c cache/manifest.h cache/objects.c cache/objects.h \
    cache/staging.c cache/staging.h cache/store.c cache/store.h cache/trust.c cache/trust.h
