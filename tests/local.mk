## make check [PYTEST_FLAGS=...]. pytest drives the programs, and each cmocka case.

check_PROGRAMS = unit-tests
unit_tests_SOURCES = tests/unit/families.h tests/unit/formats.c tests/unit/kernels.c tests/unit/launches.c \
    tests/unit/cpus.c tests/unit/cpus.h tests/unit/cuda_spaces.c tests/unit/schedule.c \
    tests/unit/main.c tests/unit/pool.c tests/unit/search.c tests/unit/space.h $(shared_test_sources)
shared_test_sources = tests/unit/trial.c tests/unit/trial.h tests/unit/unit.h
unit_tests_CFLAGS = $(CODE_CFLAGS) $(CMOCKA_CFLAGS)
unit_tests_LDADD = $(GEN_LIBS) $(CMOCKA_LIBS)
nodist_unit_tests_SOURCES = embedded_stand_in.c
CLEANFILES += embedded_stand_in.c
EXTRA_DIST += tests/stand_in_check.c tests/test_architectures.py tests/unit/stand_in.h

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

EXTRA_DIST += tests/conftest.py tests/helpers.py tests/quantizers.py tests/requirements.txt \
    tests/test_bundle.py tests/test_cache.py tests/test_choice.py tests/test_end_to_end.py \
    tests/test_faults.py tests/test_inputs.py tests/test_probes.py tests/test_runtime.py \
    tests/test_models.py tests/test_unit.py tests/cuda_caller.c tests/gpus.py tests/test_cuda.py \
    tests/test_cuda_faults.py tests/test_cuda_runtime.py tests/test_containers.py tests/test_gguf.py \
    tests/test_memory.py
