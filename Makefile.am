ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -DPKGLIBDIR='"$(pkglibdir)"' -I$(srcdir) \
    $(BASE_CFLAGS) $(PCRE2_CFLAGS) $(PROTOBUF_CFLAGS) $(BLAS_CFLAGS) $(LLVM_CFLAGS) $(VULKAN_CFLAGS)
# Fitting must round alike on every machine, so nothing is fused. base/simd.h passes vectors only
# to inlined functions, so their calling convention does not matter.
CODE_CFLAGS = -std=gnu11 -pthread -ffp-contract=off -fno-math-errno -fno-trapping-math -Wno-psabi
WARNING_CFLAGS = -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes $(WERROR)
AM_CFLAGS = $(CODE_CFLAGS) $(WARNING_CFLAGS) $(SANITIZERS)
LIBRARY_CFLAGS = $(CODE_CFLAGS) $(WARNING_CFLAGS) $(LIBRARY_SANITIZERS)
AM_CXXFLAGS = -std=c++17 -Wall -Wextra -Wconversion -Wshadow $(WERROR)

## All but the libraries is one archive, from which each program takes what it calls. That is how
## opscope-run comes to need neither LLVM nor BLAS.

noinst_LIBRARIES = libtools.a
libtools_a_SOURCES =
nodist_libtools_a_SOURCES = embedded_templates.c embedded_bundle.c

RUN_LIBS = libtools.a $(BASE_LIBS) -lm
IMPORT_LIBS = $(RUN_LIBS) $(PCRE2_LIBS) $(PROTOBUF_LIBS)
GEN_LIBS = $(IMPORT_LIBS) $(spirv_libraries)

## What the programs carry inside them, so that they need no installed data.

kernel_templates =
EMBED = $(SHELL) $(srcdir)/scripts/embed.sh

embedded_templates.c: $(kernel_templates) scripts/embed.sh Makefile
	$(AM_V_GEN)set --; for file in $(kernel_templates); do \
	    set -- "$$@" "$${file#templates/}=$(srcdir)/$$file"; \
	done; $(EMBED) embedded_templates "$$@" > $@.new && mv $@.new $@

FILL_PC = sed -e 's|[@]libdir@|$(libdir)|' -e 's|[@]includedir@|$(includedir)|' -e 's|[@]VERSION@|$(VERSION)|'

CLEANFILES = $(nodist_libtools_a_SOURCES)
EXTRA_DIST = CHANGELOG.md LICENSE README.md .ci/run .clang-format .clang-tidy ruff.toml $(kernel_templates) \
    docs $(srcdir)/examples/*.* $(srcdir)/scripts/*.*

include runtime/local.mk
include base/local.mk
include weights/local.mk
include weights/files/local.mk
include weights/quantize/local.mk
include weights/import/local.mk
include libpack/local.mk
include probes/local.mk
include templates/bundle/local.mk
include gen/local.mk
include gen/cpu/local.mk
include gen/gpu/local.mk
include gen/cuda/local.mk
include gen/vulkan/local.mk
include ptxsim/local.mk
include device/local.mk
include jit/local.mk
include cache/local.mk
include bundle/local.mk
include tuner/local.mk
include pipeline/local.mk
include report/local.mk
include cli/local.mk
include builtin/local.mk
include integrations/local.mk
include tests/local.mk
include tests/templates/vulkan/local.mk
include tests/ptxsim/local.mk
include tests/templates/mutation/local.mk
include bench/local.mk
include bench/llama/local.mk
include tests/fuzz/local.mk
include python/local.mk
include packaging/local.mk
