## make check [PYTEST_FLAGS=--full ...]. pytest drives the programs, and each cmocka case.

check_PROGRAMS = unit-tests
unit_tests_SOURCES = $(shared_test_sources) \
    tests/gen/cuda_spaces.c \
    tests/gen/launches.c \
    tests/pipeline/baseline.c \
    tests/pipeline/globs.c \
    tests/pipeline/schedule.c \
    tests/runtime/pool.c \
    tests/support/families.h \
    tests/support/unit_main.c \
    tests/templates/cpu_kernels.c \
    tests/templates/cpus.c tests/templates/cpus.h \
    tests/templates/space.h \
    tests/tuner/inexact_sums.c \
    tests/tuner/search.c \
    tests/weights/formats.c \
    tests/weights/available_formats.c
shared_test_sources = tests/support/kernel_check.c tests/support/kernel_check.h tests/support/unit.h
unit_tests_CFLAGS = $(CODE_CFLAGS) $(SANITIZERS) $(CMOCKA_CFLAGS)
unit_tests_LDADD = $(GEN_LIBS) $(CMOCKA_LIBS)
nodist_unit_tests_SOURCES = embedded_stand_in.c
CLEANFILES += embedded_stand_in.c

embedded_stand_in.c: tests/templates/stand_in.h scripts/embed.sh
	$(AM_V_GEN)$(EMBED) embedded_stand_in stand_in.h=$(srcdir)/tests/templates/stand_in.h > $@.new && mv $@.new $@

check-local: $(bin_PROGRAMS) $(check_PROGRAMS)
	OPSCOPE_BUILD="$(abs_builddir)" PYTHONDONTWRITEBYTECODE=1 \
	    NVCC="$(NVCC)" NVDISASM="$(NVDISASM)" CUDA_CFLAGS="$(CUDA_CFLAGS)" \
	    $(PYTHON) -m pytest -p no:cacheprovider -ra "$(srcdir)/tests" $(PYTEST_FLAGS)

# The installed programs must work with nothing of the source or the build at hand.
if WITH_CUDA
INSTALLED_TARGETS = cpu cuda
else
INSTALLED_TARGETS = cpu
endif
installcheck-local:
	work=$$(mktemp -d) && cd "$$work" && \
	"$(bindir)/opscope-probe" --synth gaussian -o w.bin && \
	(for target in $(INSTALLED_TARGETS); do \
	    "$(bindir)/opscope-gen" --tensor w.bin --target $$target --effort quick --batch 1 \
	        --cache-dir cache && "$(bindir)/opscope-run" w.opscope --verify || exit; \
	done); status=$$?; rm -rf "$$work"; exit $$status

EXTRA_DIST += $(srcdir)/tests/*.py $(srcdir)/tests/*/*.py $(srcdir)/tests/*/*/*.py \
    $(srcdir)/tests/*/*.[ch] $(srcdir)/tests/*/*/*.[ch] $(srcdir)/tests/*/*/*.c[cu] \
    $(srcdir)/tests/samples/*.tar.xz tests/ptxsim/as-gpu.map $(srcdir)/tests/*.txt \
    tests/templates/mutation/survivors.toml tests/weights/import/packers.txt
