## Reports as text, JUnit, Markdown and HTML.

libtools_a_SOURCES += \
    report/text_cache.c report/text_cache.h \
    report/document.c report/document.h \
    report/escape.c report/escape.h \
    report/view.c report/view.h \
    report/numbers.c report/numbers.h \
    report/files.c report/files.h \
    report/text_probe.c report/text_probe.h \
    report/html.c \
    report/junit.c \
    report/markdown.c \
    report/pipeline_json.c report/pipeline_json.h \
    report/plot.c report/plot.h \
    report/plot_errors.c \
    report/plot_roofline.c \
    report/plot_searches.c \
    report/render.h \
    report/sections.c report/sections.h \
    report/text.c report/text.h \
    report/totals.c report/totals.h
nodist_libtools_a_SOURCES += embedded_report.c
EXTRA_DIST += templates/report/head.html

embedded_report.c: templates/report/head.html scripts/embed.sh
	$(AM_V_GEN)$(EMBED) embedded_report head.html=$(srcdir)/templates/report/head.html \
	    > $@.new && mv $@.new $@

# For tests/report/test_reports.py. `make check` builds it.
EXTRA_PROGRAMS = render-report
check_DATA = render-report$(EXEEXT)
CLEANFILES += render-report$(EXEEXT)
render_report_SOURCES = tests/report/render_report.c
render_report_LDADD = $(RUN_LIBS)
