## What the generators share.

libtools_a_SOURCES += \
    gen/generator.c gen/generator.h gen/table.c gen/table.h gen/templates.c gen/templates.h
