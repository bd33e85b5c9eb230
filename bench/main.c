/* The benchmark's command line. */
#include "bench/study.h"
#include "cli/program.h"
#include "pipeline/pipeline.h"

static const struct {
    const char *name;
    status_t (*run)(const study_options_t *options);
} studies[] = {
    {"peers", study_peers},     {"threads", study_threads}, {"batches", study_batches},
    {"ragged", study_ragged},   {"search", study_search},   {"formats", study_formats},
    {"builtin", study_builtin},
};

static status_t run_study(const char *name, const study_options_t *options) {
    const char *names[COUNT_OF(studies) + 1] = {0};
    size_t study_index;
    for (size_t i = 0; i < COUNT_OF(studies); i++)
        names[i] = studies[i].name;
    TRY(with_context("--study", parse_keyword(name, names, &study_index)));
    return studies[study_index].run(options);
}

static status_t parse_shapes(const char *text, void *destination) {
    weight_shapes_t *out = destination;
    SCOPED(text_list_free) text_list_t words = {0};
    TRY(parse_comma_list(text, &words));
    if (words.count > MAX_SHAPES)
        return FAIL(BAD_INPUT, "at most %d shapes may be listed", MAX_SHAPES);
    for (out->count = 0; out->count < words.count; out->count++) {
        raw_layout_t shape;
        TRY(parse_shape(words.items[out->count], &shape));
        out->items[out->count] = (weight_shape_t){shape.rows, shape.cols};
    }
    return OK;
}

static status_t parse_repetitions(const char *text, void *destination) {
    return parse_whole_number(text, 1, 1000, destination);
}

static void options_free(study_options_t *options) {
    text_list_free(&options->formats);
    text_list_free(&options->targets);
}

static status_t run(int argc, char **argv) {
    SCOPED(options_free) study_options_t study_options = {.effort = EFFORT_NORMAL,
                                                          .folder = "bench-work"};
    const char *study = studies[0].name;
    const option_t options[] = {
        {"study", 0, "NAME", "what to measure; see docs/reference/performance.md (peers)",
         .text = &study},
        {"target", 0, "LIST", "cpu, vulkan or both (both, if Vulkan has a device)",
         .parse = parse_comma_list, &study_options.targets},
        {"device", 0, "N", "which GPU (0)", .parse = parse_device, &study_options.device},
        {"shape", 0, "LIST", "of the weights, each as NxK", .parse = parse_shapes,
         &study_options.shapes},
        {"batch", 0, "LIST", "the sizes of M", .parse = parse_batches, &study_options.batches},
        {"also-batch", 0, "LIST", "more sizes of M, which are timed but not tuned for",
         .parse = parse_batches, &study_options.untuned_batches},
        {"threads", 0, "LIST", "the thread counts", .parse = parse_batches, &study_options.threads},
        {"format", 0, "GLOBS", "only these of our formats", .parse = parse_comma_list,
         &study_options.formats},
        {"effort", 0, "LEVEL", "of our tuning (normal)", .parse = parse_effort,
         &study_options.effort},
        {"rounds", 0, "N", "how many times to time each kernel; the median counts",
         .parse = parse_repetitions, &study_options.repetitions},
        {"other-gen", 0, "PATH", "another opscope-gen, whose kernels the builtin study times too",
         .text = &study_options.other_generator},
        {"tune-only", 0, NULL,
         "tune what the peers, formats or builtin study needs, and time nothing",
         .set = &study_options.only_tunes},
        {"resume", 0, NULL, "skip what those studies have saved already",
         .set = &study_options.resumes},
        {"work-dir", 0, "DIR", "where weights, bundles and results go (bench-work)",
         .text = &study_options.folder},
        {0}};
    operands_t none;
    TRY(parse_arguments(
        &(program_t){"opscope-bench", "Usage: opscope-bench [OPTION]...", options, 0}, argc, argv,
        &none));
    return run_study(study, &study_options);
}

int main(int argc, char **argv) {
    serve_if_worker(argc, argv);
    return finish_program("opscope-bench", false, run(argc, argv));
}
