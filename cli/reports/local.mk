## JUnit, Markdown and HTML.

libtools_a_SOURCES += \
    cli/reports/document.c cli/reports/document.h cli/reports/escape.c cli/reports/escape.h \
    cli/reports/facts.c cli/reports/facts.h cli/reports/files.c cli/reports/files.h \
    cli/reports/html.c cli/reports/junit.c cli/reports/markdown.c cli/reports/plot.c \
    cli/reports/plot.h cli/reports/plot_errors.c cli/reports/plot_roofline.c \
    cli/reports/plot_searches.c cli/reports/render.h cli/reports/sections.c cli/reports/sections.h
nodist_libtools_a_SOURCES += embedded_report.c
EXTRA_DIST += templates/report/head.html

embedded_report.c: templates/report/head.html scripts/embed.sh
	$(AM_V_GEN)$(EMBED) embedded_report head.html=$(srcdir)/templates/report/head.html \
	    > $@.new && mv $@.new $@

# For tests/test_reports.py. `make check` builds it.
EXTRA_PROGRAMS = render-report
check_DATA = render-report$(EXEEXT)
CLEANFILES += render-report$(EXEEXT)
render_report_SOURCES = tests/render_report.c
render_report_LDADD = $(RUN_LIBS)
