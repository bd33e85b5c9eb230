## make fuzzers: libFuzzer targets, which fuzzing.py builds and runs. Only the parsers and what they feed
## are compiled again, by clang and with the sanitizers. The rest comes from the ordinary archives.

EXTRA_LIBRARIES += libfuzzed.a libfuzzedptx.a
libfuzzed_a_SOURCES = \
    tests/fuzz/fuzz.c tests/fuzz/fuzz.h tests/fuzz/models.c tests/fuzz/models.h \
    tests/fuzz/mutator.c tests/fuzz/support.c \
    tests/fuzz/support.h tests/fuzz/tuning.c tests/fuzz/tuning.h \
    cache/store.c cli/override_file.c cli/option_values.c jit/cuda/object.c probes/select/choice_json.c \
    runtime/bind.c runtime/plans.c runtime/weights_file.c pipeline/baseline/baseline.c \
    pipeline/baseline/compare.c pipeline/baseline/check.c pipeline/lock/devices.c pipeline/lock/drift.c \
    pipeline/lock/file.c pipeline/lock/lock.c tuner/search/record.c pipeline/cache_commands/catalog.c \
    $(container_sources) $(importer_sources) weights/files/dtype.c weights/formats/activations.c \
    weights/formats/encoded.c weights/formats/format.c weights/formats/ggml_blocks.c \
    weights/formats/names.c weights/layout/fragments.c weights/layout/packer.c weights/layout/panels.c \
    weights/layout/packed_file.c weights/layout/strips.c weights/layout/transfer.c
libfuzzedptx_a_SOURCES = \
    tests/fuzz/fuzz.c ptxsim/instructions/bits.c ptxsim/instructions/compare.c \
    ptxsim/instructions/convert.c ptxsim/instructions/copy.c \
    ptxsim/instructions/float.c ptxsim/instructions/matrix.c \
    ptxsim/instructions/memory.c ptxsim/instructions/move.c ptxsim/instructions/warp.c \
    ptxsim/parse/declarations.c ptxsim/parse/decode.c ptxsim/parse/flow.c \
    ptxsim/parse/lexer.c ptxsim/parse/operands.c ptxsim/parse/parser.c \
    ptxsim/parse/registers.c ptxsim/parse/symbols.c ptxsim/parse/tokens.c
libfuzzed_a_CFLAGS = $(CODE_CFLAGS)
libfuzzedptx_a_CFLAGS = $(CODE_CFLAGS)

FUZZ_CC = "$$($(LLVM_CONFIG) --bindir)/clang"
FUZZ_FLAGS = -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined \
    -fno-sanitize-recover=all
fuzzed_objects = $(libfuzzed_a_OBJECTS) $(libfuzzedptx_a_OBJECTS)
$(fuzzed_objects): override CC = $(FUZZ_CC)
$(fuzzed_objects): override CFLAGS = $(FUZZ_FLAGS)
$(libfuzzed_a_OBJECTS): | weights/files/onnx.pb-c.h

# lld takes each symbol from the first archive that has it, whoever asks.
LINK_FUZZER = $(AM_V_CCLD)$(MKDIR_P) fuzz && $(FUZZ_CC) $(DEFS) -I. $(AM_CPPFLAGS) $(CODE_CFLAGS) \
    $(FUZZ_FLAGS) -fsanitize=fuzzer -fuse-ld=lld -o $@ $(srcdir)/tests/$@.c

tool_fuzzers = fuzz/cache fuzz/locks fuzz/onnx fuzz/overrides fuzz/tensors fuzz/torch fuzz/weights
fuzzer_sources = tests/fuzz/cache.c tests/fuzz/locks.c tests/fuzz/onnx.c tests/fuzz/overrides.c \
    tests/fuzz/ptx.c tests/fuzz/tensors.c tests/fuzz/torch.c tests/fuzz/weights.c

$(tool_fuzzers): $(fuzzer_sources) libfuzzed.a opscope-gen$(EXEEXT)
	$(LINK_FUZZER) -u LLVMFuzzerCustomMutator \
	    -Wl,--wrap=file_map,--wrap=file_unmap,--wrap=link_tool_run,--wrap=library_support_digest \
	    -Wl,--as-needed libfuzzed.a $(GEN_LIBS)

fuzz/ptx: tests/fuzz/ptx.c libfuzzedptx.a libptxsim.a
	$(LINK_FUZZER) libfuzzedptx.a libptxsim.a -lm

.PHONY: fuzzers
fuzzers: $(tool_fuzzers) fuzz/ptx

CLEANFILES += $(EXTRA_LIBRARIES) $(tool_fuzzers) fuzz/ptx
