## JUnit, Markdown and HTML.

libtools_a_SOURCES += \
    cli/reports/files.c cli/reports/files.h
