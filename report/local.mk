## Reports as text, JUnit, Markdown and HTML.

libtools_a_SOURCES += \
    report/cache_summary.c report/cache_summary.h \
    report/document.c report/document.h \
    report/escape.c report/escape.h \
    report/facts.c report/facts.h \
    report/figures.c report/figures.h \
    report/files.c report/files.h \
    report/findings.c report/findings.h \
    report/html.c \
    report/junit.c \
    report/markdown.c \
    report/plot.c report/plot.h \
    report/plot_errors.c \
    report/plot_roofline.c \
    report/plot_searches.c \
    report/render.h \
    report/sections.c report/sections.h \
    report/summary.c report/summary.h \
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
