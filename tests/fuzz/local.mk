## make fuzzers: libFuzzer targets, which fuzzing.py builds and runs. Only the parsers and what they feed
## are compiled again, by clang and with the sanitizers. The rest comes from the ordinary archives.

EXTRA_LIBRARIES += libfuzzed.a libfuzzedptx.a
libfuzzed_a_SOURCES = \
    tests/fuzz/fuzz.c tests/fuzz/fuzz.h tests/fuzz/mutator.c tests/fuzz/support.c \
    tests/fuzz/support.h tests/fuzz/tuning.c tests/fuzz/tuning.h \
    cache/store.c cli/override_file.c cli/option_values.c jit/cuda/object.c probes/select/choice_json.c \
    runtime/bind.c runtime/plans.c runtime/weights_file.c pipeline/baseline/baseline.c \
    pipeline/baseline/compare.c pipeline/baseline/check.c pipeline/lock/devices.c pipeline/lock/drift.c \
    pipeline/lock/file.c pipeline/lock/lock.c tuner/search/record.c pipeline/cache_commands/catalog.c \
    weights/files/configs.c weights/files/dtype.c weights/files/gguf.c \
    weights/files/model_folder.c weights/files/npy.c weights/files/npz.c weights/files/open.c \
    weights/files/raw.c weights/files/safetensors.c weights/files/tensor_file.c \
    weights/files/tensor_rows.c weights/formats/activations.c weights/formats/encoded.c \
    weights/formats/format.c weights/formats/names.c weights/import/awq.c weights/import/bitnet.c \
    weights/import/bitsandbytes.c weights/import/fp8_int8.c weights/import/catalog.c \
    weights/import/checkpoints.c weights/import/compressed_tensors.c weights/import/bit_fields.c \
    weights/import/unsupported.c weights/import/fp4.c weights/import/ggml.c \
    weights/formats/ggml_blocks.c weights/import/gptq.c weights/import/groups.c \
    weights/import/layer.c weights/import/lora.c weights/import/module.c weights/import/module_regex.c \
    weights/import/plain.c weights/import/scaled_codes.c weights/import/selection.c \
    weights/import/validate.c weights/import/validate_keys.c weights/import/validate_tensors.c \
    weights/import/comfy.c weights/import/lora_scale.c weights/import/multipliers.c \
    weights/import/tensor_names.c weights/import/orientation.c weights/import/rescale.c \
    weights/import/rotations.c weights/import/config_keys.c \
    weights/import/lora_delta.c weights/layout/fragments.c weights/layout/packer.c weights/layout/panels.c \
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

# lld takes each symbol from the first archive that has it, whoever asks.
LINK_FUZZER = $(AM_V_CCLD)$(MKDIR_P) fuzz && $(FUZZ_CC) $(DEFS) -I. $(AM_CPPFLAGS) $(CODE_CFLAGS) \
    $(FUZZ_FLAGS) -fsanitize=fuzzer -fuse-ld=lld -o $@ $(srcdir)/tests/$@.c

tool_fuzzers = fuzz/cache fuzz/locks fuzz/overrides fuzz/tensors fuzz/weights
fuzzer_sources = tests/fuzz/cache.c tests/fuzz/locks.c tests/fuzz/overrides.c tests/fuzz/ptx.c \
    tests/fuzz/tensors.c tests/fuzz/weights.c

$(tool_fuzzers): $(fuzzer_sources) libfuzzed.a opscope-gen$(EXEEXT)
	$(LINK_FUZZER) -u LLVMFuzzerCustomMutator \
	    -Wl,--wrap=file_map,--wrap=file_unmap,--wrap=link_tool_run,--wrap=library_support_digest \
	    -Wl,--as-needed libfuzzed.a $(GEN_LIBS)

fuzz/ptx: tests/fuzz/ptx.c libfuzzedptx.a libptxsim.a
	$(LINK_FUZZER) libfuzzedptx.a libptxsim.a -lm

.PHONY: fuzzers
fuzzers: $(tool_fuzzers) fuzz/ptx

CLEANFILES += $(EXTRA_LIBRARIES) $(tool_fuzzers) fuzz/ptx
