## The cache on disk.

libtools_a_SOURCES += \
    cache/inventory.c cache/inventory.h \
    cache/objects.c cache/objects.h \
    cache/store.c cache/store.h \
    cache/trust.c cache/trust.h
