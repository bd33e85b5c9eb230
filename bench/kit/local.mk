## make gpu-kit and make gpu-kit-publish RESULTS=..., which docs/internals/gpu-kit.md describes; and
## make cuda-audit [AUDIT_FLAGS=...], which docs/internals/cuda-kernels.md does.

rig_sources = bench/kit/families.c bench/kit/families.h bench/kit/standalone_tuner.c bench/kit/standalone_tuner.h
EXTRA_DIST += bench/kit/README.md bench/kit/assemble.sh bench/kit/gpu-kit $(srcdir)/bench/kit/*.py \
    tests/bench/fixtures

if WITH_CUDA
check_PROGRAMS += opscope-audit opscope-kit opscope-fit made-up-trials
opscope_audit_SOURCES = $(rig_sources) bench/audit/sass.c bench/audit/sass.h bench/audit/main.c
opscope_audit_LDADD = $(RUN_LIBS)
opscope_kit_SOURCES = $(rig_sources) bench/kit/main.c bench/kit/correctness.c bench/kit/correctness.h
opscope_kit_LDADD = $(GEN_LIBS)
opscope_fit_SOURCES = $(rig_sources) bench/kit/fit_main.c bench/kit/fit.c bench/kit/fit.h
opscope_fit_LDADD = $(RUN_LIBS)
made_up_trials_SOURCES = tests/bench/made_up_trials.c
made_up_trials_LDADD = $(RUN_LIBS)

## The kit's programs are linked again, to find their libraries in lib/ beside them. Unlike a
## RUNPATH, an RPATH also serves those libraries' own. A newer glslang brings cooperative matrices.
kit_programs = kit/opscope-gen kit/opscope-run kit/opscope-kit
KIT_LINK = $(CCLD) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -s -Wl,--as-needed,--disable-new-dtags,-rpath,'$$ORIGIN/lib'
if WITH_VULKAN
if WITH_NEWER_VULKAN
kit_libraries = $(newer_libraries) -Wl,-rpath-link,$(NEWER_VULKAN)/lib
kit_compiler = libspirv-newer.a
kit_library_folder = $(NEWER_VULKAN)/lib
else
kit_libraries = $(GEN_LIBS)
endif
else
kit_libraries = $(GEN_LIBS)
endif

kit/opscope-gen: $(opscope_gen_OBJECTS) $(noinst_LIBRARIES) $(kit_compiler)
	$(AM_V_GEN)$(MKDIR_P) kit && $(KIT_LINK) -o $@ $(opscope_gen_OBJECTS) $(kit_libraries)
kit/opscope-kit: $(opscope_kit_OBJECTS) $(noinst_LIBRARIES) $(kit_compiler)
	$(AM_V_GEN)$(MKDIR_P) kit && $(KIT_LINK) -o $@ $(opscope_kit_OBJECTS) $(kit_libraries)
kit/opscope-run: $(opscope_run_OBJECTS) libtools.a
	$(AM_V_GEN)$(MKDIR_P) kit && $(KIT_LINK) -o $@ $(opscope_run_OBJECTS) $(RUN_LIBS)
CLEANFILES += $(kit_programs)

gpu-kit: $(kit_programs) libintegrations.a libpack.a libpacking.a $(builtin_archive) ptxsim/libcuda.so.1 ptxsim-as-gpu/libcuda.so.1
	$(AM_V_GEN)PYTHON="$(PYTHON)" STRIP="$(STRIP)" $(SHELL) $(srcdir)/bench/kit/assemble.sh \
	    "$(abs_srcdir)" "$(kit_library_folder)" opscope-gpu-kit.tar.gz

gpu-kit-publish: opscope-fit
	@test -n "$(RESULTS)" || { echo "$@ needs RESULTS=FOLDER" >&2; exit 2; }
	PYTHONPATH="$(srcdir)/bench" $(PYTHON) -B -m kit.publish "$(RESULTS)" --source "$(srcdir)" --fit opscope-fit

cuda-audit: opscope-audit ptxsim/libcuda.so.1
	NVDISASM="$(NVDISASM)" ./opscope-audit $(AUDIT_FLAGS)
else
gpu-kit gpu-kit-publish cuda-audit:
	@echo "$@ needs the CUDA target, which this build was configured without" >&2; exit 3
endif

CLEANFILES += opscope-gpu-kit.tar.gz
.PHONY: gpu-kit gpu-kit-publish cuda-audit
