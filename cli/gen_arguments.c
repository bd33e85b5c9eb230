/* Lists, parses and checks opscope-gen's options. */
#include "cli/gen_arguments.h"

#include <math.h>
#include <string.h>

#include "bundle/staging.h"
#include "cli/import_options.h"
#include "cli/output_paths.h"
#include "cli/override_file.h"
#include "cli/program.h"
#include "runtime/cpu.h"

static status_t parse_job_io_type(const char *text, void *into) {
    pipeline_options_t *out = into;
    out->has_io_type = true;
    return parse_io_type(text, &out->io_type);
}

static status_t parse_seconds(const char *text, void *into) {
    return parse_real_number(text, into);
}

static status_t parse_tolerance(const char *text, void *into) {
    *(double *)into = INFINITY;
    return strcmp(text, "off") == 0 ? OK : parse_real_number(text, into);
}

static status_t parse_shard(const char *text, void *into) {
    shard_t *out = into;
    short_name_t index = {0};
    name_append(&index, "%.*s", (int)strcspn(text, "/"), text);
    const char *slash = strchr(text, '/');
    if (!slash || parse_whole_number(slash + 1, 1, INT_MAX, &out->count) != OK ||
        parse_whole_number(index.text, 1, out->count, &out->index) != OK)
        return FAIL(BAD_INPUT, "'%s' is not a share; write I/N with I from 1 to N, such as 2/4",
                    text);
    return OK;
}

static status_t parse_device_or_list(const char *text, void *into) {
    gen_arguments_t *out = into;
    out->list_devices = strcmp(text, "list") == 0;
    return out->list_devices ? OK : parse_device(text, &out->job.tuning.device);
}

void gen_arguments_free(gen_arguments_t *given) {
    text_list_free(&given->job.weights.names);
    text_list_free(&given->job.weights.excluded);
    text_list_free(&given->job.weights.import_options.disregarded);
    text_list_free(&given->job.tuning.architectures);
    text_list_free(&given->job.tuning.targets);
    override_list_free(&given->job.overrides);
}

static status_t check_modes(const pipeline_options_t *job) {
    if (!job->weights.path)
        return FAIL(BAD_INPUT, "no weights were given; use --tensor PATH, or see --help");
    if (job->weights.raw.type_name && !job->weights.raw.rows)
        return FAIL(BAD_INPUT, "--dtype describes a file with no header, so it needs --shape RxC");
    if (job->is_locked && !job->lock_path)
        return FAIL(BAD_INPUT, "--locked needs the file to rebuild from; add --lock FILE");
    if (job->kernels_folder && !job->weights_only)
        return FAIL(BAD_INPUT,
                    "--kernels names the library that new weights are for; add --weights-only");
    if (job->lock_path && (job->shard.count || job->weights_only))
        return FAIL(BAD_INPUT, "a lock file describes a whole bundle, so --lock cannot go with %s",
                    job->weights_only ? "--weights-only" : "--shard");
    if (job->weights_only && (job->tuning.required_verification == REQUIRE_DEVICE ||
                              job->tuning.required_verification == REQUIRE_ANY))
        return FAIL(BAD_INPUT, "--weights-only runs no kernel, so --require-verified cannot be "
                               "met; use opscope-run --verify");
    if (job->shard.count && job->weights_only)
        return FAIL(BAD_INPUT,
                    "--shard only tunes and --weights-only never does; give one of them");
    return OK;
}

/* A tolerance is NaN until here, unless it was given. */
static status_t settle_tolerances(gen_arguments_t *given) {
    tolerances_t *allowed = &given->tolerances;
    if (!given->baseline_file && !(isnan(allowed->speed) && isnan(allowed->error)))
        return FAIL(BAD_INPUT, "--%s-tolerance would gate nothing; add --baseline REPORT",
                    isnan(allowed->speed) ? "error" : "speed");
    allowed->speed = isnan(allowed->speed) ? DEFAULT_TOLERANCES.speed : allowed->speed;
    allowed->error = isnan(allowed->error) ? DEFAULT_TOLERANCES.error : allowed->error;
    return OK;
}

static status_t parse_options(const option_t *options, int argc, char **argv) {
    const program_t self = {
        "opscope-gen",
        "Usage: opscope-gen --tensor PATH [OPTION]...\n"
        "Chooses a format for each matrix, then generates, verifies and tunes matmul kernels\n"
        "for it, and writes them as a bundle to link. Defaults are in parentheses.",
        options, 1};
    operands_t rest;
    TRY(parse_arguments(&self, argc, argv, &rest));
    if (rest.count)
        return FAIL(BAD_INPUT, "unexpected argument '%s'; the weights are given as --tensor PATH",
                    rest.items[0]);
    return OK;
}

static status_t read_options(int argc, char **argv, gen_arguments_t *out) {
    pipeline_options_t *job = &out->job;
    weights_request_t *weights = &job->weights;
    bool shares_cache = false;
    const option_t options[] = {
        {"tensor", 0, "PATH",
         "a model folder, or a GGUF, safetensors, .npz, .npy, .bin or raw file",
         .text = &weights->path},
        {"name", 0, "GLOB", "take only these tensors; may be repeated",
         .parse = parse_repeated_text, &weights->names},
        {"exclude", 0, "GLOB", "leave these tensors out; may be repeated",
         .parse = parse_repeated_text, &weights->excluded},
        {"transpose", 0, NULL, "the file's rows are inputs, not outputs",
         .set = &weights->transpose},
        IMPORT_OPTION_ROWS(&weights->import_options),
        {"shape", 0, "RxC", "the shape of a file with no header", .parse = parse_shape,
         &weights->raw},
        {"dtype", 0, "T", "its element type (f32)", .parse = parse_dtype, &weights->raw},
        {"target", 0, "LIST", "cpu, cuda, vulkan, or several (cpu)", .parse = parse_comma_list,
         &job->tuning.targets},
        {"arch", 0, "LIST",
         "avx2, avx-vnni, avx512, neon, neon-i8mm, portable; sm_75 to sm_120; core to matrix_int8 "
         "(the device's)",
         .parse = parse_comma_list, &job->tuning.architectures},
        {"device", 0, "N", "which GPU, or list to see them (0)", .parse = parse_device_or_list,
         out},
        {"io-type", 0, "T", "the type of X and Y: f32, f16 or bf16 (f32; on cuda the model's)",
         .parse = parse_job_io_type, job},
        {"format", 0, "NAME", "force a format, such as int4-g32 (auto)", .parse = parse_format,
         &job->choice},
        {"max-error", 0, "E",
         "the relative error allowed, of the whole and of its rows and columns (0.02)",
         .parse = parse_max_error, &job->choice},
        {"activations", 0, "TYPE", "float, int8, int8-b256, int8-row, fp8, mx-e4m3, ... (auto)",
         .parse = parse_activations, &job->choice},
        {"overrides", 0, "FILE",
         "lines such as '*.mlp.* format=int4-g32' or 'lm_head* max-error=0.01'",
         .text = &out->override_file},
        {"calibration", 0, "PATH", "real inputs, M x K; the budget then bounds the output's error",
         .text = &job->calibration},
        {"batch", 0, "LIST", "the sizes of M to tune for (1,8,64,512)", .parse = parse_batches,
         &out->batches},
        {"threads", 0, "N", "the threads to tune for (one for each CPU)", .parse = parse_threads,
         &job->tuning.threads},
        {"effort", 0, "LEVEL", "quick, normal or exhaustive (normal)", .parse = parse_effort,
         &job->effort},
        {"time-limit", 0, "SECONDS", "then ship the best verified kernels so far",
         .parse = parse_seconds, &job->time_limit},
        {"cache-dir", 0, "DIR", "where results are kept (~/.cache/opscope)",
         .text = &job->tuning.cache_folder},
        {"shared-cache", 0, NULL,
         "trust a cache that others can write to, and keep it open to them", .set = &shares_cache},
        {"cache-only", 0, NULL, "fail rather than tune", .set = &job->cache_only},
        {"shard", 0, "I/N", "tune share I of N into the cache, and write no bundle",
         .parse = parse_shard, &job->shard},
        {"lock", 0, "FILE", "keep the winners in this lock file, and record new ones",
         .text = &job->lock_path},
        {"locked", 0, NULL, "rebuild from the lock file, and fail if anything has drifted",
         .set = &job->is_locked},
        {"baseline", 0, "REPORT", "fail if errors or speeds are worse than in this --json report",
         .text = &out->baseline_file},
        {"speed-tolerance", 0, "F", "the share of its speed that a kernel may lose, or off (0.12)",
         .parse = parse_tolerance, &out->tolerances.speed},
        {"error-tolerance", 0, "F", "the share by which an error may grow, or off (0.05)",
         .parse = parse_tolerance, &out->tolerances.error},
        {"require-verified", 0, "HOW",
         "where kernels must have run: device, any, or none (any; on CPUs, none)",
         .parse = parse_require_verified, &job->tuning.required_verification},
        {"template-dir", 0, "DIR", "templates to use in place of the built-in ones",
         .text = &job->tuning.template_folder},
        {"output", 'o', "DIR", "the bundle to write (STEM.opscope)", .text = &job->output},
        {"bundle-name", 0, "NAME", "the library's name (the bundle's stem)",
         .text = &job->bundle_name},
        {"weights-only", 0, NULL, "write only the packed weights; needs no compiler",
         .set = &job->weights_only},
        {"kernels", 0, "DIR", "with that, use only formats that this library has plans for",
         .text = &job->kernels_folder},
        {"explain", 0, NULL, "list each format's size and error, and why it lost",
         .set = &out->explain},
        {"junit", 0, "FILE", "also write the report as JUnit XML",
         .text = &out->report_files.junit},
        {"markdown", 0, "FILE", "also write it as Markdown", .text = &out->report_files.markdown},
        {"html", 0, "FILE", "also write it as a web page with plots",
         .text = &out->report_files.html},
        {0}};
    TRY(parse_options(options, argc, argv));
    if (shares_cache)
        cache_allow_sharing();
    return OK;
}

static status_t check_files(const gen_arguments_t *given) {
    const pipeline_options_t *job = &given->job;
    const path_argument_t files[] = {
        {"--tensor", job->weights.path, FILE_READ},
        {"--calibration", job->calibration, FILE_READ},
        {"--overrides", given->override_file, FILE_READ},
        {"--baseline", given->baseline_file, FILE_READ},
        {"--lock", job->lock_path, job->is_locked ? FILE_READ : FILE_UPDATED},
        {"--junit", given->report_files.junit, FILE_REPLACED},
        {"--markdown", given->report_files.markdown, FILE_REPLACED},
        {"--html", given->report_files.html, FILE_REPLACED}};
    destination_t where;
    TRY(pipeline_destination(job, &where));
    staging_clean_abandoned(where.folder.text); /* even if the bundle proves to be up to date */
    return check_output_paths(files, COUNT_OF(files), where.folder.text);
}

status_t gen_arguments_read(int argc, char **argv, gen_arguments_t *out) {
    *out = (gen_arguments_t){.job = {.tuning.threads = opscope_cpu_count(),
                                     .effort = EFFORT_NORMAL,
                                     .time_limit = INFINITY},
                             .batches = DEFAULT_BATCHES,
                             .tolerances = {NAN, NAN}};
    TRY(read_options(argc, argv, out));
    if (out->list_devices)
        return OK;
    pipeline_options_t *job = &out->job;
    TRY(check_modes(job));
    TRY(settle_tolerances(out));
    TRY(check_files(out));
    job->lists_candidates = out->explain || out->report_files.html;
    job->batches = out->batches.sizes;
    job->batch_count = out->batches.count;
    return out->override_file
               ? override_file_read(out->override_file, &job->choice, &job->overrides)
               : OK;
}
