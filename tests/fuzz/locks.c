/* Lock files and baselines, each held against a run. An input is a byte of options, and the file.
 */
#include "jit/cpu/linker.h"
#include "pipeline/baseline/baseline.h"
#include "pipeline/lock/lock.h"
#include "tests/fuzz/tuning.h"

#define FILE_NAME "earlier.json"
enum { IS_BASELINE = 1, IS_STRICT = 2 };
enum { RUNS = 2 }; /* on a CPU and on a GPU */

/* A lock names the linker's version, and asking for that would start a process for each input. */
status_t __wrap_link_tool_run(link_tool_t tool, bool from_llvm, const char **arguments,
                              buffer_t *output) {
    (void)tool, (void)from_llvm, (void)arguments, (void)output;
    return OK;
}

/* It hashes a megabyte. */
digest_t __wrap_library_support_digest(void) {
    return (digest_t){0};
}

/* Drift and a failed gate are answers too. */
static void expect_verdict(status_t outcome) {
    PROMISE(outcome == OK || (outcome == CHECK_FAILED && *failure_message()));
}

static void pin_winner(const lock_file_t *lock, const tuner_t *tuner) {
    const problem_t problem = fuzzed_problem(tuner);
    expect_verdict(lock_record_format(lock, "w", &problem.format, NULL));
    SCOPED(search_result_free) search_result_t result = {0};
    expect_verdict(lock_lookup_winner(lock, tuner, &problem, FUZZED_BATCH, EFFORT_NONE, &result));
    PROMISE(effort_name(result.completed));
}

static void read_lock(bool is_strict) {
    SCOPED(lock_close) lock_file_t lock = {0};
    if (!accepts(lock_open(FILE_NAME, is_strict, &lock)))
        return;
    toolchain_t tools = {0};
    AUTO_FREE tuner_t *runs = NULL;
    PROMISE(ALLOCATE(runs, RUNS) == OK);
    for (size_t i = 0; i < RUNS; i++)
        runs[i] = idle_tuner(i > 0, &tools);
    const lock_settings_t asked = {.io_types = {[OPSCOPE_CUDA] = OPSCOPE_F16},
                                   .batches = (const size_t[]){FUZZED_BATCH},
                                   .batch_count = 1};
    short_name_t bundle_name = {"w"};
    lock_record_tensor(&lock, &(layer_t){"w", .rows = 8, .cols = 64}, (digest_t){0}, "",
                       (digest_t){0});
    PROMISE(lock_record_devices(&lock, runs, RUNS, &asked, &bundle_name) == OK);
    expect_verdict(lock_require_no_drift(&lock));
    for (size_t i = 0; i < RUNS; i++)
        pin_winner(&lock, &runs[i]);
    lock_is_complete(&lock);

    bool has_changed;
    PROMISE(lock_save(&lock, &has_changed) == OK);
    SCOPED(lock_close) lock_file_t saved = {0};
    PROMISE(!has_changed || lock_open(FILE_NAME, true, &saved) == OK);
}

static json_t *kernel_entry(const char *target_name, const char *arch) {
    return json_pack("{s:s, s:s, s:i, s:s, s:s, s:s, s:s, s:f, s:f, s:f}", "target", target_name,
                     "arch", arch, "batch", FUZZED_BATCH, "device", "device", "timing", "measured",
                     "activations", "float", "io_type", "f32", "output_error", 0.1, "microseconds",
                     1.0, "reference_microseconds", 2.0);
}

static void read_baseline(void) {
    SCOPED(baseline_free) baseline_t earlier = {0};
    if (!accepts(baseline_read(FILE_NAME, DEFAULT_TOLERANCES, &earlier)))
        return;
    json_auto_t *report =
        json_pack("{s:[{s:s, s:i, s:i, s:s, s:f, s:[oo]}]}", "tensors", "name", "w", "rows", 8,
                  "cols", 64, "storage", "int4-g32", "weight_error", 0.1, "kernels",
                  kernel_entry("cpu", "portable"), kernel_entry("cuda", "sm_80"));
    expect_verdict(baseline_check(&earlier, report));
    SCOPED(buffer_free) buffer_t text = {0};
    PROMISE(json_object_get(report, "baseline") && json_append(report, &text) == OK);
}

void fuzz(const uint8_t *bytes, size_t size) {
    input_t rest = {bytes, size};
    const unsigned options = take_byte(&rest);
    put_file(FILE_NAME, rest.bytes, rest.size);
    if (options & IS_BASELINE)
        read_baseline();
    else
        read_lock(options & IS_STRICT);
}
