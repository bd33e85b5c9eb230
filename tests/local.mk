## make check [PYTEST_FLAGS=...]. pytest drives the programs, and each cmocka case.

check_PROGRAMS = unit-tests
unit_tests_SOURCES = tests/unit/families.h tests/unit/formats.c tests/unit/kernels.c tests/unit/launches.c \
    tests/unit/cpus.c tests/unit/cpus.h tests/unit/cuda_spaces.c tests/unit/schedule.c tests/unit/baseline.c \
    tests/unit/globs.c \
    tests/unit/main.c tests/unit/offers.c tests/unit/pool.c tests/unit/search.c tests/unit/space.h $(shared_test_sources)
shared_test_sources = tests/unit/trial.c tests/unit/trial.h tests/unit/unit.h
unit_tests_CFLAGS = $(CODE_CFLAGS) $(SANITIZERS) $(CMOCKA_CFLAGS)
unit_tests_LDADD = $(GEN_LIBS) $(CMOCKA_LIBS)
nodist_unit_tests_SOURCES = embedded_stand_in.c
CLEANFILES += embedded_stand_in.c
EXTRA_DIST += tests/stand_in_check.c tests/unit/stand_in.h

embedded_stand_in.c: tests/unit/stand_in.h scripts/embed.sh
	$(AM_V_GEN)$(EMBED) embedded_stand_in stand_in.h=$(srcdir)/tests/unit/stand_in.h > $@.new && mv $@.new $@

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

EXTRA_DIST += tests/requirements.txt tests/cuda_caller.c tests/linking/caller.h tests/linking/pair.c \
    tests/linking/pair.cc tests/linking/picker.c tests/linking/threads.c \
    tests/linking/forker.c tests/linking/opener.c \
    $(srcdir)/tests/samples/*.*

EXTRA_DIST += tests/busy_machine.c

EXTRA_DIST += tests/mishaps/campaign.py tests/mishaps/scene.py tests/mishaps/shim.c \
    tests/mishaps/test_flushing.py tests/mishaps/test_mishaps.py
