## Writing kernel libraries, manifests and bundles.

libtools_a_SOURCES += \
    bundle/destination.c bundle/destination.h \
    bundle/export.c bundle/export.h \
    bundle/library.c bundle/library.h \
    bundle/manifest.c bundle/manifest.h \
    bundle/source_names.c bundle/source_names.h \
    bundle/staging.c bundle/staging.h
