## The programs.

libtools_a_SOURCES += \
    cli/run_actions.c cli/run_actions.h \
    cli/run_bench.c cli/run_bench.h \
    cli/list_devices.c cli/list_devices.h \
    cli/gen_arguments.c cli/gen_arguments.h \
    cli/import_options.c cli/import_options.h \
    cli/loaded_bundle.c cli/loaded_bundle.h \
    cli/output_paths.c cli/output_paths.h \
    cli/override_file.c cli/override_file.h \
    cli/probe_tensor.c cli/probe_tensor.h \
    cli/program.c cli/program.h \
    cli/option_values.c cli/option_values.h

bin_PROGRAMS = opscope-gen opscope-probe opscope-run opscope-cache
opscope_gen_SOURCES = cli/gen.c
opscope_gen_LDADD = $(GEN_LIBS)
opscope_cache_SOURCES = cli/cache.c
opscope_cache_LDADD = $(GEN_LIBS)
opscope_probe_SOURCES = cli/probe.c
opscope_probe_LDADD = $(IMPORT_LIBS)
opscope_run_SOURCES = cli/run.c
opscope_run_LDADD = $(RUN_LIBS)
