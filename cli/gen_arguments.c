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

static status_t parse_job_io_type(const char *text, void *destination) {
    pipeline_options_t *out = destination;
    out->has_io_type = true;
    return parse_io_type(text, &out->io_type);
}

static status_t parse_seconds(const char *text, void *destination) {
    return parse_real_number(text, destination);
}

static status_t parse_max_size(const char *text, void *destination) {
    return size_limit_parse(text, destination);
}

static status_t parse_tolerance(const char *text, void *destination) {
    *(double *)destination = INFINITY;
    return strcmp(text, "off") == 0 ? OK : parse_real_number(text, destination);
}

static status_t parse_shard(const char *text, void *destination) {
    shard_t *out = destination;
    short_name_t index = {0};
    name_append(&index, "%.*s", (int)strcspn(text, "/"), text);
    const char *slash = strchr(text, '/');
    if (!slash || parse_whole_number(slash + 1, 1, INT_MAX, &out->count) != OK ||
        parse_whole_number(index.text, 1, out->count, &out->index) != OK)
        return FAIL(BAD_INPUT, "'%s' is not a shard; write I/N with I from 1 to N, such as 2/4",
                    text);
    return OK;
}

static status_t parse_device_or_list(const char *text, void *destination) {
    gen_arguments_t *out = destination;
    out->list_devices = strcmp(text, "list") == 0;
    return out->list_devices ? OK : parse_device(text, &out->job.tuning.device);
}

static status_t parse_shapes(const char *text, void *destination) {
    shape_list_t *shapes = destination;
    SCOPED(text_list_free) text_list_t words = {0};
    TRY(parse_comma_list(text, &words));
    for (size_t i = 0; i < words.count; i++) {
        raw_layout_t shape = {0};
        TRY(parse_shape(words.items[i], &shape));
        for (size_t j = 0; j < shapes->count; j++)
            if (shapes->items[j].rows == shape.rows && shapes->items[j].cols == shape.cols)
                return FAIL(BAD_INPUT, "%zux%zu is listed twice", shape.rows, shape.cols);
        TRY(GROW(shapes->items, shapes->count));
        shapes->items[shapes->count++] = shape;
    }
    return OK;
}

void gen_arguments_free(gen_arguments_t *arguments) {
    free(arguments->job.shapes.items);
    text_list_free(&arguments->job.weights.names);
    text_list_free(&arguments->job.weights.excluded);
    text_list_free(&arguments->job.weights.import_options.disregarded);
    text_list_free(&arguments->job.tuning.architectures);
    text_list_free(&arguments->job.tuning.targets);
    override_list_free(&arguments->job.overrides);
}

/* With weights, --shape describes a raw file. */
static status_t settle_weights(gen_arguments_t *arguments) {
    pipeline_options_t *job = &arguments->job;
    TRY(with_context("--format", parse_format(arguments->format_name, &job->choice)));
    if (!job->weights.path || !*job->weights.path)
        return FAIL(BAD_INPUT, "no weights were given; run opscope-gen PATH, or see --help");
    if (job->weights.raw.type_name && !job->shapes.count)
        return FAIL(BAD_INPUT, "--dtype describes a file with no header, so it needs --shape RxC");
    if (job->shapes.count > 1)
        return FAIL(BAD_INPUT,
                    "--shape: a raw file has one shape; to tune several with no weights, leave "
                    "out '%s'",
                    job->weights.path);
    if (job->shapes.count) {
        job->weights.raw.rows = job->shapes.items->rows;
        job->weights.raw.cols = job->shapes.items->cols;
    }
    return OK;
}

static status_t refuse_options_for_weights(const gen_arguments_t *arguments) {
    const pipeline_options_t *job = &arguments->job;
    const weights_request_t *weights = &job->weights;
    const struct {
        const char *name;
        bool is_given;
    } options[] = {{"name", weights->names.count},
                   {"exclude", weights->excluded.count},
                   {"transpose", weights->transpose},
                   {"dtype", weights->raw.type_name},
                   {"max-error", job->choice.has_budget},
                   {"max-size", job->max_size.amount > 0},
                   {"calibration", job->calibration},
                   {"overrides", arguments->override_file},
                   {"weights-only", job->weights_only},
                   {"kernels", job->kernels_folder},
                   {"lora-alpha", weights->import_options.lora_alpha != 0},
                   {"gptq-format", weights->import_options.gptq_format},
                   {"disregard", weights->import_options.disregarded.count}};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].is_given)
            return FAIL(BAD_INPUT,
                        "--%s is about weights, and none were given; give their PATH, or leave "
                        "it out to tune only the shapes",
                        options[i].name);
    return OK;
}

static status_t settle_shapes(gen_arguments_t *arguments) {
    choice_options_t *choice = &arguments->job.choice;
    TRY(refuse_options_for_weights(arguments));
    choice->has_format = strcmp(arguments->format_name, "auto") != 0;
    if (!choice->has_format)
        return FAIL(BAD_INPUT, "with no weights to choose a format for, --shape needs --format "
                               "NAME, such as int8, int4-g32 or q4_k; or give a raw file's PATH");
    return with_context("--format", shape_format_parse(arguments->format_name, &choice->format));
}

static status_t check_modes(const pipeline_options_t *job) {
    if (job->max_size.amount > 0 && (job->choice.has_format || job->choice.has_budget))
        return FAIL(BAD_INPUT,
                    "--max-size and --%s each decide the formats; give one of them, and use "
                    "--overrides for particular tensors",
                    job->choice.has_format ? "format" : "max-error");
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
static status_t apply_default_tolerances(gen_arguments_t *arguments) {
    tolerances_t *tolerances = &arguments->tolerances;
    if (!arguments->baseline_file && !(isnan(tolerances->speed) && isnan(tolerances->error)))
        return FAIL(BAD_INPUT, "--%s-tolerance has no effect alone; add --baseline REPORT",
                    isnan(tolerances->speed) ? "error" : "speed");
    tolerances->speed = isnan(tolerances->speed) ? DEFAULT_TOLERANCES.speed : tolerances->speed;
    tolerances->error = isnan(tolerances->error) ? DEFAULT_TOLERANCES.error : tolerances->error;
    return OK;
}

// clang-format off
static const char usage[] =
    "Usage: opscope-gen PATH [OPTION]...\n"
    "       opscope-gen --shape NxK[,NxK]... --format NAME [OPTION]...\n"
    "Generates, verifies and autotunes matmul kernels for the weights at PATH, and writes a\n"
    "bundle: a folder with the packed weights and a library to link. The kernels compute\n"
    "Y[M,N] = X[M,K] W[N,K]^T for any number of tokens M. Given shapes in place of weights, it\n"
    "writes only the library.\n"
    "\n"
    "Start with no options. That targets this CPU, keeps quantized weights as they are, and\n"
    "gives float weights the smallest format within 2% error, which is usually int8. Then:\n"
    "give --max-size for smaller weights, with --calibration if you can; set --batch and --threads\n"
    "to what your program will use; and add --effort quick or --time-limit to finish sooner.\n"
    "Tuning is cached, so a second run is fast. Defaults are in parentheses.\n"
    "\n"
    "Examples:\n"
    "  # Convert a whole model for this CPU, and stop tuning after a minute\n"
    "  opscope-gen model.gguf --time-limit 60\n"
    "  # Allow more error for smaller weights, and see why each other format lost\n"
    "  opscope-gen w.npy --max-error 0.1 --explain\n"
    "  # Force a format, and tune only for decoding one token on 4 threads\n"
    "  opscope-gen model.safetensors --format int4-g32 --batch 1 --threads 4\n"
    "  # Make one bundle for two kinds of x86 CPU\n"
    "  opscope-gen w.npy --arch avx512,avx2 -o x86.opscope\n"
    "  # Tune kernels for two shapes of ggml's Q4_K, with no weights\n"
    "  opscope-gen --shape 4096x4096,14336x4096 --format q4_k -o q4k.opscope";
// clang-format on

static status_t take_weights_path(operands_t paths, gen_arguments_t *out) {
    const char **path = &out->job.weights.path;
    out->weights_argument = paths.count ? "PATH" : "--tensor";
    if (!paths.count)
        return OK;
    if (*path)
        return FAIL(BAD_INPUT,
                    "the weights were given twice, as '%s' and as --tensor '%s'; give only one",
                    paths.items[0], *path);
    if (paths.count > 1)
        return FAIL(BAD_INPUT,
                    "two paths were given, '%s' and '%s'; give one, which for a model in several "
                    "files is its folder. Use -o to name the output",
                    paths.items[0], paths.items[1]);
    *path = paths.items[0];
    return OK;
}

/* The options are in three tables. Each function copies one to `next`, and returns its end. */
enum { MAX_ROWS_PER_TABLE = 20 };

static option_t *add_weight_options(gen_arguments_t *out, option_t *next) {
    pipeline_options_t *job = &out->job;
    weights_request_t *weights = &job->weights;
    const option_t options[] = {
        OPTION_GROUP("Which weights"),
        {"tensor", 0, "PATH",
         "the same as PATH: a model folder, or a GGUF, safetensors, PyTorch, ONNX, .npz, .npy, "
         ".bin "
         "or raw file",
         .text = &weights->path},
        {"name", 0, "GLOB", "take only these tensors; may be repeated",
         .parse = parse_repeated_text, &weights->names},
        {"exclude", 0, "GLOB", "leave these tensors out; may be repeated",
         .parse = parse_repeated_text, &weights->excluded},
        {"transpose", 0, NULL, "the file stores K x N, not N x K", .set = &weights->transpose},
        {"shape", 0, "LIST",
         "with no PATH, the shapes to tune, each NxK; or else the rows and columns of a raw file, "
         "such as 4096x1024",
         .parse = parse_shapes, &job->shapes},
        {"dtype", 0, "TYPE", "the element type of a raw file (f32)", .parse = parse_dtype,
         &weights->raw},

        OPTION_GROUP("Size and accuracy"),
        {"max-error", 0, "E",
         "pick the smallest format with at most this relative error, over the whole matrix and in "
         "its typical row and column; 0 is lossless (0.02)",
         .parse = parse_max_error, &job->choice},
        {"max-size", 0, "SIZE",
         "fit the packed weights in this size, such as 90M (millions of bytes) or 4.5bpw (bits a "
         "weight), with the bits spent where they matter most",
         .parse = parse_max_size, &job->max_size},
        {"format", 0, "NAME",
         "force a format, such as int8, int4-g32, lut4, sparse24-int8, fp8-e4m3 or f16. Other "
         "tools' names, such as q4_0 and nf4, are accepted or answered with the nearest. With no "
         "PATH, "
         "also a GGUF type such as q4_k, or a report's storage name (auto)",
         .text = &out->format_name},
        {"activations", 0, "TYPE",
         "what the kernels quantize X to: float, which leaves it as it is; int16, bf16, int8, "
         "int8-b256, int8-row, fp8, mx-e4m3 and others (auto: on a CPU, int8 for integer weights, "
         "bf16 for bf16, fp8 and MX, and int16 for palettes and low rank; else float)",
         .parse = parse_activations, &job->choice},
        {"calibration", 0, "PATH",
         "sample activations, M x K, which cut the loss at 4 bits to a third; --max-error then "
         "bounds "
         "the "
         "error of Y, not of W",
         .text = &job->calibration},
        {"overrides", 0, "FILE",
         "settings for some tensors, in lines such as '*.mlp.* format=int4-g32' or 'lm_head* "
         "max-error=0.01'",
         .text = &out->override_file},
        {"explain", 0, NULL, "list each candidate format's size and error, and why it lost",
         .set = &out->explain}};
    _Static_assert(COUNT_OF(options) <= MAX_ROWS_PER_TABLE, "raise MAX_ROWS_PER_TABLE");
    return mempcpy(next, options, sizeof options);
}

static option_t *add_kernel_options(gen_arguments_t *out, option_t *next) {
    pipeline_options_t *job = &out->job;
    const option_t options[] = {
        OPTION_GROUP("Hardware"),
        {"target", 0, "LIST", "cpu, cuda, vulkan, or several with commas (cpu)",
         .parse = parse_comma_list, &job->tuning.targets},
        {"arch", 0, "LIST",
         "what to build for. CPU: avx512-bf16, avx512, avx-vnni, avx2, neon-i8mm, neon, portable. "
         "CUDA: sm_75 "
         "to sm_120. Vulkan: core, subgroup, dot, matrix, matrix_int8 (the device's)",
         .parse = parse_comma_list, &job->tuning.architectures},
        {"device", 0, "N", "which GPU; 'list' prints the devices (0)",
         .parse = parse_device_or_list, out},
        {"io-type", 0, "TYPE",
         "the type of X and Y in your program: f32, f16 or bf16 (f32; on CUDA, the model's)",
         .parse = parse_job_io_type, job},

        OPTION_GROUP("Tuning"),
        {"batch", 0, "LIST",
         "the values of M to tune for: 1 for decoding, 64 or more for prompts. Every other M "
         "still works (" DEFAULT_BATCHES_TEXT ")",
         .parse = parse_batches, &out->batches},
        {"threads", 0, "N", "the number of threads that your program will use (one for each CPU)",
         .parse = parse_threads, &job->tuning.threads},
        {"effort", 0, "LEVEL",
         "how many kernels to try for each shape and M: quick (3), normal (about 15) or exhaustive "
         "(all). The default is normal",
         .parse = parse_effort, &job->effort},
        {"time-limit", 0, "SECONDS",
         "stop tuning in time to finish by then, and keep the best verified kernels so far. If "
         "even that is too slow, skip calibration's error feedback. 0 only skips tuning",
         .parse = parse_seconds, &job->time_limit},
        {"cache-dir", 0, "DIR", "where tuning results are kept (~/.cache/opscope)",
         .text = &job->tuning.cache_folder},

        OPTION_GROUP("Output"),
        {"output", 'o', "DIR",
         "the bundle to write (model.opscope, for model.gguf; else shapes.opscope)",
         .text = &job->output},
        {"bundle-name", 0, "NAME",
         "the NAME in libopscope-NAME.a and opscope-NAME.h (model, for model.opscope)",
         .text = &job->bundle_name},
        {"weights-only", 0, NULL, "write only the packed weights, which needs no compiler",
         .set = &job->weights_only},
        {"kernels", 0, "DIR",
         "with --weights-only, use only formats that this kernel library has kernels for",
         .text = &job->kernels_folder},
        {"html", 0, "FILE", "also write the report as a web page with plots",
         .text = &out->report_files.html},
        {"markdown", 0, "FILE", "also write the report as Markdown",
         .text = &out->report_files.markdown},
        {"junit", 0, "FILE", "also write the report as JUnit XML",
         .text = &out->report_files.junit}};
    _Static_assert(COUNT_OF(options) <= MAX_ROWS_PER_TABLE, "raise MAX_ROWS_PER_TABLE");
    return mempcpy(next, options, sizeof options);
}

static option_t *add_advanced_options(gen_arguments_t *out, option_t *next) {
    pipeline_options_t *job = &out->job;
    const option_t options[] = {
        OPTION_GROUP("CI and reproducible builds"),
        {"lock", 0, "FILE", "reuse the kernels that this lock file names, and add new ones to it",
         .text = &job->lock_path},
        {"locked", 0, NULL, "rebuild from the lock file, and fail if it would have to change",
         .set = &job->is_locked},
        {"baseline", 0, "REPORT", "fail if errors or speeds are worse than in this --json report",
         .text = &out->baseline_file},
        {"speed-tolerance", 0, "F",
         "the fraction of its baseline speed that a kernel may lose, or off (0.12)",
         .parse = parse_tolerance, &out->tolerances.speed},
        {"error-tolerance", 0, "F", "the fraction by which an error may grow, or off (0.05)",
         .parse = parse_tolerance, &out->tolerances.error},
        {"require-verified", 0, "WHERE",
         "device: every kernel must pass on real hardware; any: a simulator or an emulator will "
         "do; none: allow kernels that cannot run here (any; on CPUs, none)",
         .parse = parse_require_verified, &job->tuning.required_verification},
        {"shard", 0, "I/N", "tune only part I of N into the cache, and write no bundle",
         .parse = parse_shard, &job->shard},
        {"cache-only", 0, NULL, "fail rather than tune what the cache lacks",
         .set = &job->cache_only},
        {"shared-cache", 0, NULL,
         "trust a cache that other users can write to, and keep it open to them",
         .set = &out->shares_cache},

        IMPORT_OPTION_ROWS(&job->weights.import_options),

        OPTION_GROUP("Kernel development"),
        {"template-dir", 0, "DIR", "kernel templates to use in place of the built-in ones",
         .text = &job->tuning.template_folder}};
    _Static_assert(COUNT_OF(options) <= MAX_ROWS_PER_TABLE, "raise MAX_ROWS_PER_TABLE");
    return mempcpy(next, options, sizeof options);
}

static status_t read_options(int argc, char **argv, gen_arguments_t *out) {
    option_t options[3 * MAX_ROWS_PER_TABLE + 1] = {0};
    add_advanced_options(out, add_kernel_options(out, add_weight_options(out, options)));
    operands_t paths;
    TRY(parse_arguments(&(program_t){"opscope-gen", usage, options, SIZE_MAX}, argc, argv, &paths));
    TRY(take_weights_path(paths, out));
    if (out->shares_cache)
        cache_allow_sharing();
    return OK;
}

static status_t check_files(const gen_arguments_t *arguments) {
    const pipeline_options_t *job = &arguments->job;
    destination_t bundle;
    TRY(pipeline_destination(job, &bundle));
    staging_clean_abandoned(bundle.folder.text); /* even if the bundle proves to be up to date */
    const path_argument_t files[] = {
        {"--output", bundle.folder.text, BUNDLE_FOLDER},
        {arguments->weights_argument, job->weights.path, FILE_READ},
        {"--calibration", job->calibration, FILE_READ},
        {"--overrides", arguments->override_file, FILE_READ},
        {"--baseline", arguments->baseline_file, FILE_READ},
        {"--lock", job->lock_path, job->is_locked ? FILE_READ : FILE_UPDATED},
        {"--junit", arguments->report_files.junit, FILE_REPLACED},
        {"--markdown", arguments->report_files.markdown, FILE_REPLACED},
        {"--html", arguments->report_files.html, FILE_REPLACED}};
    return check_output_paths(files, COUNT_OF(files));
}

status_t gen_arguments_read(int argc, char **argv, gen_arguments_t *out) {
    *out = (gen_arguments_t){.job = {.tuning.threads = opscope_cpu_count(),
                                     .effort = EFFORT_NORMAL,
                                     .time_limit = INFINITY},
                             .batches = DEFAULT_BATCHES,
                             .format_name = "auto",
                             .tolerances = {NAN, NAN}};
    TRY(read_options(argc, argv, out));
    if (out->list_devices)
        return OK;
    pipeline_options_t *job = &out->job;
    TRY(job->shapes.count && !job->weights.path ? settle_shapes(out) : settle_weights(out));
    TRY(check_modes(job));
    TRY(apply_default_tolerances(out));
    TRY(check_files(out));
    job->lists_candidates = out->explain || out->report_files.html;
    job->batches = out->batches.sizes;
    job->batch_count = out->batches.count;
    return out->override_file
               ? override_file_read(out->override_file, &job->choice, &job->overrides)
               : OK;
}
