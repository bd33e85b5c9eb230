## The programs.

libtools_a_SOURCES += \
    cli/actions.c cli/actions.h \
    cli/bench.c cli/bench.h \
    cli/devices.c cli/devices.h \
    cli/gen_arguments.c cli/gen_arguments.h \
    cli/import_options.c cli/import_options.h \
    cli/opened.c cli/opened.h \
    cli/outputs.c cli/outputs.h \
    cli/override_file.c cli/override_file.h \
    cli/program.c cli/program.h \
    cli/values.c cli/values.h

bin_PROGRAMS = opscope-gen opscope-probe opscope-run opscope-cache
opscope_gen_SOURCES = cli/gen.c
opscope_gen_LDADD = $(GEN_LIBS)
opscope_cache_SOURCES = cli/cache.c
opscope_cache_LDADD = $(GEN_LIBS)
opscope_probe_SOURCES = cli/probe.c
opscope_probe_LDADD = $(RUN_LIBS)
opscope_run_SOURCES = cli/run.c
opscope_run_LDADD = $(RUN_LIBS)
