## make mutation [MUTATION_FLAGS=...]: the mutation pass of docs/internals/verification.md.

check_PROGRAMS += mutation-runner
mutation_programs = opscope-gen mutation-runner
mutation_runner_SOURCES = tests/templates/mutation/random_weights.c tests/templates/mutation/random_weights.h tests/templates/mutation/runner.c
mutation_runner_LDADD = $(GEN_LIBS)

if WITH_NEWER_VULKAN
check_PROGRAMS += mutation-runner-newer
mutation_programs += opscope-gen-newer mutation-runner-newer
mutation_runner_newer_SOURCES = $(mutation_runner_SOURCES)
mutation_runner_newer_LDADD = $(newer_libraries)
mutation_runner_newer_LDFLAGS = $(vulkan_tests_newer_LDFLAGS)
endif

.PHONY: mutation
mutation: all $(mutation_programs)
	OPSCOPE_BUILD="$(abs_builddir)" PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="$(srcdir)/tests" \
	    $(PYTHON) "$(srcdir)/tests/templates/mutation/mutation_pass.py" $(MUTATION_FLAGS)
