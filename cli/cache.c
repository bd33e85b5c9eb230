/* opscope-cache: lists, checks, prunes and merges the cache, and exports kernel libraries from it.
 */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "cli/option_values.h"
#include "cli/program.h"
#include "pipeline/cache_commands/commands.h"
#include "report/text_cache.h"
#include "runtime/cpu.h"
#include "tuner/timing/kernel_report.h"

/* Options come in groups, of which each command takes some. */
typedef enum {
    FILTER_OPTIONS = 1, /* which searches */
    DEVICE_OPTIONS = 2, /* what to verify with */
    TUNING_OPTIONS = 4, /* what a run would tune for */
    VERIFY_OPTIONS = 8,
    PRUNE_OPTIONS = 16,
    EXPORT_OPTIONS = 32,
    COMMON_OPTIONS = 64
} option_group_t;

typedef enum { NO_OPERANDS, OPTIONAL_KEYS, KEYS_OR_FILTER, FOLDERS } operand_kind_t;

typedef struct {
    const char *name, *summary, *example; /* the last follows the command's name */
    unsigned groups;
    operand_kind_t operands;
    status_t (*run)(cache_command_t *context, json_t *report);
    void (*write_text)(const json_t *report, buffer_t *out);
} command_t;

static const command_t commands[] = {
    {"list", "list the searches, and the cache's size", "--format 'int4*' --batch 1",
     FILTER_OPTIONS, OPTIONAL_KEYS, cache_command_list, write_cache_list_text},
    {"show", "show searches in full, with every candidate's time", "--shape 4096x4096 --batch 1",
     FILTER_OPTIONS, KEYS_OR_FILTER, cache_command_show, write_cache_searches_text},
    {"verify", "check every entry's checksum, and verify each search's best kernel again",
     "--remove", FILTER_OPTIONS | DEVICE_OPTIONS | VERIFY_OPTIONS, OPTIONAL_KEYS,
     cache_command_verify, write_cache_inspect_text},
    {"prune", "remove damaged entries, and those that meet all the conditions given",
     "--older-than 30 --dry-run", FILTER_OPTIONS | PRUNE_OPTIONS, OPTIONAL_KEYS,
     cache_command_prune, write_cache_prune_text},
    {"merge", "copy in the searches and format choices of other caches", "shard1 shard2", 0,
     FOLDERS, cache_command_merge, write_cache_merge_text},
    {"key", "print a key under which a CI system can store this machine's cache", "--threads 4",
     TUNING_OPTIONS, NO_OPERANDS, cache_command_key, write_cache_key_text},
    {"export", "write the best kernels as one library, for any weights of their formats and shapes",
     "--format int8 -o kernels.opscope", FILTER_OPTIONS | DEVICE_OPTIONS | EXPORT_OPTIONS,
     OPTIONAL_KEYS, cache_command_export, write_cache_export_text}};

typedef struct {
    cache_command_options_t options;
    batch_list_t batches;
    bool shares_cache;
} arguments_t;

static void arguments_free(arguments_t *arguments) {
    search_filter_t *filter = &arguments->options.filter;
    text_list_t *const lists[] = {&filter->keys,
                                  &filter->targets,
                                  &filter->architectures,
                                  &filter->formats,
                                  &filter->shapes,
                                  &filter->io_types,
                                  &arguments->options.tuning.targets,
                                  &arguments->options.tuning.architectures,
                                  &arguments->options.sources,
                                  NULL};
    for (text_list_t *const *list = lists; *list; list++)
        text_list_free(*list);
}

static status_t parse_shapes(const char *text, void *list) {
    SCOPED(text_list_free) text_list_t words = {0};
    TRY(parse_comma_list(text, &words));
    for (size_t i = 0; i < words.count; i++) {
        raw_layout_t shape = {0};
        TRY(parse_shape(words.items[i], &shape));
        TRY(parse_repeated_text(shape_name(shape.rows, shape.cols).text, list));
    }
    return OK;
}

static status_t parse_targets(const char *text, void *destination) {
    text_list_t *list = destination;
    TRY(parse_comma_list(text, list));
    const target_t *unused;
    for (size_t i = 0; i < list->count; i++)
        TRY(target_find(list->items[i], &unused));
    return OK;
}

static status_t parse_architectures(const char *text, void *destination) {
    text_list_t *list = destination;
    TRY(parse_comma_list(text, list));
    for (size_t i = 0; i < list->count; i++) {
        size_t target_index = 0;
        while (target_at(target_index) &&
               !target_architecture(target_at(target_index), list->items[i]))
            target_index++;
        if (!target_at(target_index))
            return FAIL(BAD_INPUT, "'%s' is not an architecture, as opscope-cache list names them",
                        list->items[i]);
    }
    return OK;
}

static status_t parse_io_types(const char *text, void *list) {
    opscope_type unused;
    TRY(parse_io_type(text, &unused));
    return parse_repeated_text(text, list);
}

static status_t parse_days(const char *text, void *destination) {
    return parse_real_number(text, destination);
}

static status_t parse_size(const char *text, void *destination) {
    static const char units[] = "KMGT";
    char *end;
    const double number = strtod(text, &end);
    const char *unit = *end ? strchr(units, *end & ~' ') : NULL;
    const double bytes = number * (unit ? pow(1024, (double)(unit - units + 1)) : 1);
    if (end == text || (*end && (!unit || !*unit || end[1])) || !(bytes >= 0 && bytes < 0x1p63))
        return FAIL(BAD_INPUT, "'%s' is not a size; write bytes, or a number and K, M, G or T",
                    text);
    *(size_t *)destination = (size_t)bytes;
    return OK;
}

enum { MAX_FILTER_OPTIONS = 12, MAX_COMMAND_OPTIONS = 40 };

/* Copies them to `next`, and returns their end. */
static option_t *add_filter_options(arguments_t *out, option_t *next) {
    search_filter_t *filter = &out->options.filter;
    const option_t rows[] = {
        OPTION_GROUP("Which searches (a KEY from opscope-cache list also picks one)"),
        {"target", 0, "LIST", "only for cpu, cuda or vulkan", .parse = parse_targets,
         &filter->targets},
        {"arch", 0, "LIST", "only for these architectures", .parse = parse_architectures,
         &filter->architectures},
        {"format", 0, "GLOB", "only for this format, such as 'int4*'; may be repeated",
         .parse = parse_repeated_text, &filter->formats},
        {"shape", 0, "LIST", "only for these shapes, each NxK", .parse = parse_shapes,
         &filter->shapes},
        {"batch", 0, "LIST", "only for these values of M", .parse = parse_batches, &out->batches},
        {"threads", 0, "N", "only for this number of CPU threads", .parse = parse_threads,
         &filter->threads},
        {"io-type", 0, "TYPE", "only for X and Y of f32, f16 or bf16", .parse = parse_io_types,
         &filter->io_types}};
    _Static_assert(COUNT_OF(rows) <= MAX_FILTER_OPTIONS, "raise MAX_FILTER_OPTIONS");
    return mempcpy(next, rows, sizeof rows);
}

static void gather_options(unsigned groups, arguments_t *out, option_t *options) {
    cache_command_options_t *command_options = &out->options;
    tuning_options_t *tuning = &command_options->tuning;
    const struct {
        unsigned groups;
        option_t row;
    } rows[] = {
        {TUNING_OPTIONS, OPTION_GROUP("What opscope-gen will tune for")},
        {DEVICE_OPTIONS, OPTION_GROUP("Verification")},
        {PRUNE_OPTIONS, OPTION_GROUP("What to remove")},
        {TUNING_OPTIONS,
         {"target", 0, "LIST", "cpu, cuda, vulkan, or several (cpu)", .parse = parse_targets,
          &tuning->targets}},
        {TUNING_OPTIONS,
         {"arch", 0, "LIST", "as for opscope-gen (the device's)", .parse = parse_comma_list,
          &tuning->architectures}},
        {TUNING_OPTIONS,
         {"threads", 0, "N", "as for opscope-gen (one for each CPU)", .parse = parse_threads,
          &tuning->threads}},
        {TUNING_OPTIONS | DEVICE_OPTIONS,
         {"device", 0, "N", "which GPU (0)", .parse = parse_device, &tuning->device}},
        {DEVICE_OPTIONS,
         {"require-verified", 0, "WHERE",
          "device: every kernel must pass on real hardware; any: a simulator or an emulator "
          "will do; none: allow kernels that cannot run here (any; on CPUs or for verify, none)",
          .parse = parse_require_verified, &tuning->required_verification}},
        {VERIFY_OPTIONS,
         {"remove", 0, NULL, "remove the entries that are damaged or wrong",
          .set = &command_options->removes_bad}},
        {PRUNE_OPTIONS,
         {"stale", 0, NULL, "only searches made with another version, compiler or templates",
          .set = &command_options->prunes_stale}},
        {PRUNE_OPTIONS,
         {"older-than", 0, "DAYS", "only entries unused for this long", .parse = parse_days,
          &command_options->min_days}},
        {PRUNE_OPTIONS,
         {"max-size", 0, "SIZE", "only until the cache fits in this size, such as 500M",
          .parse = parse_size, &command_options->max_bytes}},
        {PRUNE_OPTIONS,
         {"all", 0, NULL, "with no other condition, remove every entry",
          .set = &command_options->prunes_all}},
        {PRUNE_OPTIONS,
         {"dry-run", 0, NULL, "say what would be removed, and remove nothing",
          .set = &command_options->is_dry_run}},
        {EXPORT_OPTIONS, OPTION_GROUP("Output")},
        {EXPORT_OPTIONS,
         {"output", 'o', "DIR", "the library to write (exported.opscope)",
          .text = &command_options->output}},
        {EXPORT_OPTIONS,
         {"bundle-name", 0, "NAME",
          "the NAME in libopscope-NAME.a (exported, for exported.opscope)",
          .text = &command_options->library_name}},
        {COMMON_OPTIONS, OPTION_GROUP("The cache")},
        {COMMON_OPTIONS,
         {"cache-dir", 0, "DIR", "the cache's folder (~/.cache/opscope)",
          .text = &tuning->cache_folder}},
        {COMMON_OPTIONS,
         {"shared-cache", 0, NULL,
          "trust a cache that other users can write to, and keep it open to them",
          .set = &out->shares_cache}},
        {TUNING_OPTIONS | DEVICE_OPTIONS | PRUNE_OPTIONS,
         {"template-dir", 0, "DIR",
          "the kernel templates that opscope-gen was given (the built-in ones)",
          .text = &tuning->template_folder}}};
    _Static_assert(MAX_FILTER_OPTIONS + COUNT_OF(rows) < MAX_COMMAND_OPTIONS,
                   "a list of options ends with an empty one");
    if (groups & FILTER_OPTIONS)
        options = add_filter_options(out, options);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].groups & (groups | COMMON_OPTIONS))
            *options++ = rows[i].row;
}

static status_t read_operands(const command_t *command, operands_t operands,
                              cache_command_options_t *out) {
    for (size_t i = 0; i < operands.count; i++) {
        const char *word = operands.items[i];
        if (command->operands != FOLDERS && (!*word || word[strspn(word, "0123456789abcdef")]))
            return FAIL(BAD_INPUT,
                        "'%s' is not a search's key, as opscope-cache list gives them; see "
                        "opscope-cache %s --help",
                        word, command->name);
        TRY(parse_repeated_text(word,
                                command->operands == FOLDERS ? &out->sources : &out->filter.keys));
    }
    if (command->operands == FOLDERS && !operands.count)
        return FAIL(BAD_INPUT, "name the caches to take entries from; they go into --cache-dir");
    if (command->operands == KEYS_OR_FILTER && filter_is_empty(&out->filter))
        return FAIL(
            BAD_INPUT,
            "say which searches: by a key from opscope-cache list, or by --shape and the like");
    return OK;
}

static status_t read_arguments(const command_t *command, int argc, char **argv, arguments_t *out) {
    static const char *const operand_names[] = {[NO_OPERANDS] = "",
                                                [OPTIONAL_KEYS] = " [KEY]...",
                                                [KEYS_OR_FILTER] = " [KEY]...",
                                                [FOLDERS] = " DIR..."};
    option_t options[MAX_COMMAND_OPTIONS] = {0};
    gather_options(command->groups, out, options);
    short_name_t name = {0};
    name_append(&name, "opscope-cache %s", command->name);
    SCOPED(buffer_free) buffer_t usage = {0};
    buffer_printf(&usage, "Usage: %s [OPTION]...%s\n%c%s.\n\nExamples:\n  %s %s", name.text,
                  operand_names[command->operands], toupper(command->summary[0]),
                  command->summary + 1, name.text, command->example);
    operands_t operands;
    TRY(parse_arguments(
        &(program_t){name.text, buffer_text(&usage), options, command->operands ? SIZE_MAX : 0},
        argc, argv, &operands));
    if (out->shares_cache)
        cache_allow_sharing();
    out->options.filter.includes_gpus = command->groups & EXPORT_OPTIONS;
    out->options.tuning.builds_nothing = !(command->groups & DEVICE_OPTIONS);
    if (out->options.tuning.required_verification == REQUIRE_DEFAULT &&
        !(command->groups & EXPORT_OPTIONS))
        out->options.tuning.required_verification = REQUIRE_NONE; /* nothing ships */
    out->options.filter.batches = out->batches.sizes;
    out->options.filter.batch_count = out->batches.count;
    return read_operands(command, operands, &out->options);
}

// clang-format off
static const char overview[] =
    "Usage: opscope-cache COMMAND [OPTION]...\n"
    "Lists, checks, prunes and merges opscope-gen's cache, and exports kernel libraries from\n"
    "it. The cache holds searches: a search is the autotuning of one format and shape, for one\n"
    "batch size and device. opscope-gen fills and reads the cache by itself, and it is safe to\n"
    "delete. opscope-cache COMMAND --help lists a command's options.\n"
    "\n"
    "Examples:\n"
    "  # See what has been tuned\n"
    "  opscope-cache list\n"
    "  # Shrink the cache to 500 MiB\n"
    "  opscope-cache prune --max-size 500M\n"
    "  # Combine what two machines tuned, then make a library of the int8 kernels\n"
    "  opscope-cache merge shard1 shard2\n"
    "  opscope-cache export --format int8 -o kernels.opscope";
// clang-format on

/* Answers --help and --version, and otherwise says that a command is needed. */
static status_t run_without_command(int argc, char **argv) {
    SCOPED(buffer_free) buffer_t usage = {0};
    buffer_printf(&usage, "%s\n\nCommands:", overview);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&usage, "\n  %-8s %s", commands[i].name, commands[i].summary);
    operands_t operands;
    if (argc > 1 && argv[1][0] != '-')
        return FAIL(BAD_INPUT, "unknown command '%s'; see opscope-cache --help", argv[1]);
    parse_arguments(&(program_t){"opscope-cache", buffer_text(&usage), &(option_t){0}, SIZE_MAX},
                    argc, argv, &operands);
    return FAIL(BAD_INPUT, "the command comes first: list, show, verify, prune, merge, key or "
                           "export; see opscope-cache --help");
}

static status_t run_command(const command_t *command, const cache_command_options_t *options,
                            json_t *report, bool *has_results) {
    SCOPED(cache_command_close) cache_command_t context = {0};
    TRY(cache_command_open(options, &context));
    json_object_set_new(report, "cache", json_from_text(context.cache.folder.text));
    const size_t before = json_object_size(report);
    const status_t outcome = command->run(&context, report);
    *has_results = json_object_size(report) > before;
    return outcome;
}

static status_t run(int argc, char **argv, bool *json_pending) {
    const command_t *command = commands;
    while (command < commands + COUNT_OF(commands) &&
           (argc < 2 || strcmp(argv[1], command->name) != 0))
        command++;
    if (command == commands + COUNT_OF(commands))
        return run_without_command(argc, argv);
    SCOPED(arguments_free) arguments_t arguments = {
        .options = {.tuning.threads = opscope_cpu_count(), .min_days = NAN, .max_bytes = SIZE_MAX}};
    TRY(read_arguments(command, argc - 1, argv + 1, &arguments));
    json_auto_t *report = json_pack("{s:i}", "version", REPORT_VERSION);
    bool has_results = false;
    const status_t outcome = run_command(command, &arguments.options, report, &has_results);
    if (!has_results)
        return outcome;
    if (outcome != OK)
        add_error_to_report(&report);
    SCOPED(buffer_free) buffer_t text = {0};
    command->write_text(report, &text);
    TRY(*json_pending ? print_json(report) : print_text(&text));
    *json_pending = false;
    return outcome;
}

int main(int argc, char **argv) {
    serve_if_worker(argc, argv);
    bool json_pending = wants_json(argc, argv);
    const status_t outcome = run(argc, argv, &json_pending);
    return finish_program("opscope-cache", json_pending, outcome);
}
