## What the generators share.

libtools_a_SOURCES += \
    gen/generator.c gen/generator.h gen/parts.c gen/parts.h gen/space.c gen/space.h \
    gen/table.c gen/table.h gen/templates.c gen/templates.h
