ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -DPKGLIBDIR='"$(pkglibdir)"' -I$(srcdir) \
    $(BASE_CFLAGS) $(BLAS_CFLAGS) $(LLVM_CFLAGS) $(VULKAN_CFLAGS)
# Fitting must round alike on every machine, so nothing is fused. base/lanes.h passes vectors only
# to inlined functions, so their calling convention does not matter.
CODE_CFLAGS = -std=gnu11 -pthread -ffp-contract=off -fno-math-errno -fno-trapping-math -Wno-psabi
WARNING_CFLAGS = -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes $(WERROR)
AM_CFLAGS = $(CODE_CFLAGS) $(WARNING_CFLAGS)
AM_CXXFLAGS = -std=c++17 -Wall -Wextra -Wconversion -Wshadow $(WERROR)

## The runtime. Every bundle carries a copy, so it has no debug information.

lib_LTLIBRARIES = libopscope.la
include_HEADERS = runtime/opscope.h runtime/opscope_table.h
pkgconfig_DATA = runtime/opscope.pc
libopscope_la_SOURCES = $(runtime_sources)
libopscope_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
libopscope_la_LDFLAGS = -version-info 0:0:0
runtime_sources = \
    runtime/bind.c runtime/cpu.c runtime/cpu.h runtime/cpu_executor.c runtime/cuda_driver.c \
    runtime/cuda_driver.h runtime/cuda_executor.c runtime/cuda_executor.h runtime/failure.c \
    runtime/failure.h runtime/functions.c runtime/functions.h runtime/matmul.c runtime/model.h \
    runtime/open.c runtime/pool.c runtime/pool.h runtime/quota.c runtime/session.c \
    runtime/session.h runtime/sized.h runtime/weights_file.c runtime/weights_file.h

## Everything else is one archive, from which each program takes what it calls. That is how
## opscope-run comes to need neither LLVM nor BLAS.

noinst_LIBRARIES = libtools.a
libtools_a_SOURCES = $(runtime_sources) \
    base/buffer.c base/buffer.h base/clock.h base/digest.c base/digest.h base/embedded.h \
    base/files.c base/files.h base/json.c base/json.h base/lanes.h base/log.c base/log.h \
    base/memory.c base/memory.h base/parallel.c base/parallel.h base/process.c base/process.h \
    base/random.h base/status.c base/status.h cache/library.c cache/library.h cache/manifest.c \
    cache/manifest.h cache/objects.c cache/objects.h cache/staging.c cache/staging.h cache/store.c \
    cache/store.h cli/bench.c cli/bench.h cli/devices.c cli/devices.h cli/figures.c cli/figures.h \
    cli/findings.c cli/findings.h cli/opened.c cli/opened.h cli/override_file.c \
    cli/override_file.h cli/program.c cli/program.h cli/summary.c cli/summary.h cli/totals.c \
    cli/totals.h cli/values.c cli/values.h gen/generator.c gen/generator.h gen/table.c gen/table.h \
    gen/templates.c gen/templates.h jit/backend.c jit/backend.h jit/cuda/backend.c jit/cuda/cost.c \
    jit/cuda/cost.h jit/cuda/devices.c jit/cuda/devices.h jit/cuda/nvrtc.c jit/cuda/nvrtc.h \
    jit/cuda/object.c jit/cuda/object.h jit/cuda/platform.c jit/cuda/platform.h jit/cuda/profile.c \
    jit/cuda/profile.h jit/machine.c jit/machine.h jit/ptxsim/ptxsim.h jit/sample.h \
    tuner/job/build.c tuner/job/entries.c tuner/job/job.c tuner/job/job.h tuner/job/overrides.c \
    tuner/job/overrides.h tuner/job/recall.c tuner/job/schedule.c tuner/job/schedule.h \
    tuner/job/state.h tuner/job/targets.c tuner/job/targets.h tuner/job/wishes.c \
    tuner/search/entrants.c tuner/search/entrants.h tuner/search/forecast.c tuner/search/forecast.h \
    tuner/search/gates.c tuner/search/gates.h tuner/search/heat.c tuner/search/heat.h \
    tuner/search/record.c tuner/search/record.h tuner/search/search.c tuner/search/search.h \
    tuner/search/tuning.h weights/formats/activations.c weights/formats/activations.h \
    weights/formats/encoded.c weights/formats/encoded.h weights/formats/format.c \
    weights/formats/format.h weights/formats/half.h weights/formats/minifloat.c \
    weights/formats/minifloat.h weights/formats/names.c weights/formats/names.h \
    weights/formats/precision.c weights/formats/precision.h weights/formats/product.c \
    weights/formats/product.h weights/matrix.c weights/matrix.h weights/pack/packer.c \
    weights/pack/packer.h weights/pack/panels.c weights/pack/panels.h weights/pack/store.c \
    weights/pack/store.h weights/rows.c weights/rows.h
nodist_libtools_a_SOURCES = embedded_templates.c embedded_bundle.c

RUN_LIBS = libtools.a $(BASE_LIBS) -lm
GEN_LIBS = $(RUN_LIBS) $(BLAS_LIBS) $(LLVM_LIBS) $(spirv_libraries)

bin_PROGRAMS = opscope-gen opscope-probe opscope-run
opscope_gen_SOURCES = cli/gen.c
opscope_gen_LDADD = $(GEN_LIBS)
opscope_probe_SOURCES = cli/probe.c
opscope_probe_LDADD = $(RUN_LIBS) $(BLAS_LIBS)
opscope_run_SOURCES = cli/run.c
opscope_run_LDADD = $(RUN_LIBS)

## What the programs carry inside them, so that they need no installed data.

kernel_templates =
bundle_templates = \
    templates/bundle/cmake.in templates/bundle/header.in templates/bundle/notice.in \
    templates/bundle/pkg-config.in
EMBED = $(SHELL) $(srcdir)/scripts/embed.sh

embedded_templates.c: $(kernel_templates) scripts/embed.sh Makefile
	$(AM_V_GEN)set --; for file in $(kernel_templates); do \
	    set -- "$$@" "$${file#templates/}=$(srcdir)/$$file"; \
	done; $(EMBED) embedded_templates "$$@" > $@.new && mv $@.new $@

XXHASH_FOLDER = "$$($(PKG_CONFIG) --variable=includedir libxxhash)"
# An at sign is spelled in two parts here, or configure would look for a variable.
NAME = @""NAME@
embedded_bundle.c: libopscope.la $(bundle_templates) $(include_HEADERS) scripts/embed.sh \
    scripts/amalgamate.sh
	$(AM_V_GEN)cp .libs/libopscope.a embedded.a && $(STRIP) -D --strip-debug embedded.a && \
	$(STRIP) --strip-unneeded -o embedded.so .libs/libopscope.so && \
	$(SHELL) $(srcdir)/scripts/amalgamate.sh $(srcdir) $(XXHASH_FOLDER)/xxhash.h $(runtime_sources) \
	    > embedded.c && { \
	    $(EMBED) embedded_runtime_source src/libopscope.c=embedded.c && \
	    $(EMBED) embedded_runtime lib/libopscope.a=embedded.a \
	        lib/libopscope.so=embedded.so lib/libopscope.so.0=embedded.so && \
	    $(EMBED) embedded_headers include/opscope.h=$(srcdir)/runtime/opscope.h \
	        include/opscope_table.h=$(srcdir)/runtime/opscope_table.h && \
	    $(EMBED) embedded_bundle_templates NOTICE=$(srcdir)/templates/bundle/notice.in \
	        include/opscope-$(NAME).h=$(srcdir)/templates/bundle/header.in \
	        lib/pkgconfig/opscope-$(NAME).pc=$(srcdir)/templates/bundle/pkg-config.in \
	        lib/cmake/opscope-$(NAME)/opscope-$(NAME)Config.cmake=$(srcdir)/templates/bundle/cmake.in; \
	} > $@.new && mv $@.new $@ && rm embedded.a embedded.so embedded.c

CLEANFILES = $(nodist_libtools_a_SOURCES)
EXTRA_DIST = LICENSE README.md .ci/run .clang-format .clang-tidy ruff.toml $(kernel_templates) $(bundle_templates) \
    scripts/amalgamate.sh scripts/embed.sh scripts/lint.sh scripts/run.sh scripts/setup.sh scripts/test.sh \
    examples/cuda.c examples/linear.c docs/adding-a-format.md docs/architecture.md docs/cpu.md docs/cuda.md \
    docs/benchmark.md docs/benchmark.svg \
    docs/development.md docs/formats.md docs/linking.md docs/performance.md docs/probes.md \
    docs/models.md docs/reference.md docs/vulkan.md

include weights/files/local.mk
include weights/fit/local.mk
include weights/import/local.mk
include probes/local.mk
include gen/cpu/local.mk
include gen/cuda/local.mk
include gen/vulkan/local.mk
include jit/ptxsim/local.mk
include jit/vulkan/local.mk
include tuner/check/local.mk
include tests/local.mk
include tests/import/local.mk
include tests/vulkan/local.mk
include tests/ptxsim/local.mk
include bench/local.mk
