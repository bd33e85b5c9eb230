/* opscope-cache: looks after the cache, and exports kernel libraries from it. */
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
    FILTER = 1,  /* which searches */
    TESTING = 2, /* what to verify with */
    TUNING = 4,  /* what a run would tune for */
    VERIFYING = 8,
    PRUNING = 16,
    EXPORTING = 32,
    ANY_COMMAND = 64
} option_group_t;

typedef enum { NO_OPERANDS, KEYS, SOME_KEYS, FOLDERS } operand_kind_t;

typedef struct {
    const char *name, *summary, *example; /* the last follows the command's name */
    unsigned groups;
    operand_kind_t operands;
    status_t (*run)(cache_command_t *self, json_t *report);
    void (*summarize)(const json_t *report, buffer_t *out);
} command_t;

static const command_t commands[] = {
    {"list", "list the searches, and the cache's size", "--format 'int4*' --batch 1", FILTER, KEYS,
     cache_command_list, write_cache_list_text},
    {"show", "show searches in full, with every candidate's time", "--shape 4096x4096 --batch 1",
     FILTER, SOME_KEYS, cache_command_show, write_cache_searches_text},
    {"verify", "check every entry's checksum, and verify each search's best kernel again",
     "--remove", FILTER | TESTING | VERIFYING, KEYS, cache_command_verify,
     write_cache_inspect_text},
    {"prune", "remove damaged entries, and those that meet all the conditions given",
     "--older-than 30 --dry-run", FILTER | PRUNING, KEYS, cache_command_prune,
     write_cache_prune_text},
    {"merge", "copy in the searches and format choices of other caches", "shard1 shard2", 0,
     FOLDERS, cache_command_merge, write_cache_merge_text},
    {"key", "print a key under which a CI system can store this machine's cache", "--threads 4",
     TUNING, NO_OPERANDS, cache_command_key, write_cache_key_text},
    {"export", "write the best kernels as one library, for any weights of their formats and shapes",
     "--format int8 -o kernels.opscope", FILTER | TESTING | EXPORTING, KEYS, cache_command_export,
     write_cache_export_text}};

typedef struct {
    cache_command_options_t stock;
    batch_list_t batches;
    bool shares_cache;
} arguments_t;

static void arguments_free(arguments_t *given) {
    search_filter_t *filter = &given->stock.filter;
    text_list_t *const lists[] = {&filter->keys,
                                  &filter->targets,
                                  &filter->architectures,
                                  &filter->formats,
                                  &filter->shapes,
                                  &filter->io_types,
                                  &given->stock.tuning.targets,
                                  &given->stock.tuning.architectures,
                                  &given->stock.sources,
                                  NULL};
    for (text_list_t *const *each = lists; *each; each++)
        text_list_free(*each);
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

static status_t parse_targets(const char *text, void *into) {
    text_list_t *list = into;
    TRY(parse_comma_list(text, list));
    const target_t *unused;
    for (size_t i = 0; i < list->count; i++)
        TRY(target_find(list->items[i], &unused));
    return OK;
}

static status_t parse_architectures(const char *text, void *into) {
    text_list_t *list = into;
    TRY(parse_comma_list(text, list));
    for (size_t i = 0; i < list->count; i++) {
        size_t place = 0;
        while (target_at(place) && !target_architecture(target_at(place), list->items[i]))
            place++;
        if (!target_at(place))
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

static status_t parse_days(const char *text, void *into) {
    return parse_real_number(text, into);
}

static status_t parse_size(const char *text, void *into) {
    static const char units[] = "KMGT";
    char *end;
    const double number = strtod(text, &end);
    const char *unit = *end ? strchr(units, *end & ~' ') : NULL;
    const double bytes = number * (unit ? pow(1024, (double)(unit - units + 1)) : 1);
    if (end == text || (*end && (!unit || !*unit || end[1])) || !(bytes >= 0 && bytes < 0x1p63))
        return FAIL(BAD_INPUT, "'%s' is not a size; write bytes, or a number and K, M, G or T",
                    text);
    *(size_t *)into = (size_t)bytes;
    return OK;
}

enum { MAX_OWN_OPTIONS = 40 };

static void gather_options(unsigned groups, arguments_t *out, option_t *options) {
    cache_command_options_t *own = &out->stock;
    search_filter_t *filter = &own->filter;
    tuning_options_t *shop = &own->tuning;
    const struct {
        unsigned groups;
        option_t row;
    } all[] = {
        {FILTER, OPTION_GROUP("Which searches (a KEY from opscope-cache list also picks one)")},
        {FILTER,
         {"target", 0, "LIST", "only for cpu, cuda or vulkan", .parse = parse_targets,
          &filter->targets}},
        {FILTER,
         {"arch", 0, "LIST", "only for these architectures", .parse = parse_architectures,
          &filter->architectures}},
        {FILTER,
         {"format", 0, "GLOB", "only for this format, such as 'int4*'; may be repeated",
          .parse = parse_repeated_text, &filter->formats}},
        {FILTER,
         {"shape", 0, "LIST", "only for these shapes, each NxK", .parse = parse_shapes,
          &filter->shapes}},
        {FILTER,
         {"batch", 0, "LIST", "only for these values of M", .parse = parse_batches, &out->batches}},
        {FILTER,
         {"threads", 0, "N", "only for this number of CPU threads", .parse = parse_threads,
          &filter->threads}},
        {FILTER,
         {"io-type", 0, "TYPE", "only for X and Y of f32, f16 or bf16", .parse = parse_io_types,
          &filter->io_types}},
        {TUNING, OPTION_GROUP("What opscope-gen will tune for")},
        {TESTING, OPTION_GROUP("Verification")},
        {PRUNING, OPTION_GROUP("What to remove")},
        {TUNING,
         {"target", 0, "LIST", "cpu, cuda, vulkan, or several (cpu)", .parse = parse_targets,
          &shop->targets}},
        {TUNING,
         {"arch", 0, "LIST", "as for opscope-gen (the device's)", .parse = parse_comma_list,
          &shop->architectures}},
        {TUNING,
         {"threads", 0, "N", "as for opscope-gen (one for each CPU)", .parse = parse_threads,
          &shop->threads}},
        {TUNING | TESTING,
         {"device", 0, "N", "which GPU (0)", .parse = parse_device, &shop->device}},
        {TESTING,
         {"require-verified", 0, "WHERE",
          "device: every kernel must pass on real hardware; any: a simulator or an emulator "
          "will do; none: allow kernels that cannot run here (any; on CPUs or for verify, none)",
          .parse = parse_require_verified, &shop->required_verification}},
        {VERIFYING,
         {"remove", 0, NULL, "remove the entries that are damaged or wrong",
          .set = &own->removes_bad}},
        {PRUNING,
         {"stale", 0, NULL, "only searches made with another version, compiler or templates",
          .set = &own->prunes_stale}},
        {PRUNING,
         {"older-than", 0, "DAYS", "only entries unused for this long", .parse = parse_days,
          &own->min_days}},
        {PRUNING,
         {"max-size", 0, "SIZE", "only until the cache fits in this size, such as 500M",
          .parse = parse_size, &own->max_bytes}},
        {PRUNING,
         {"all", 0, NULL, "with no other condition, remove every entry", .set = &own->prunes_all}},
        {PRUNING,
         {"dry-run", 0, NULL, "say what would be removed, and remove nothing",
          .set = &own->is_dry_run}},
        {EXPORTING, OPTION_GROUP("Output")},
        {EXPORTING,
         {"output", 'o', "DIR", "the library to write (exported.opscope)", .text = &own->output}},
        {EXPORTING,
         {"bundle-name", 0, "NAME",
          "the NAME in libopscope-NAME.a (exported, for exported.opscope)",
          .text = &own->library_name}},
        {ANY_COMMAND, OPTION_GROUP("The cache")},
        {ANY_COMMAND,
         {"cache-dir", 0, "DIR", "the cache's folder (~/.cache/opscope)",
          .text = &shop->cache_folder}},
        {ANY_COMMAND,
         {"shared-cache", 0, NULL,
          "trust a cache that other users can write to, and keep it open to them",
          .set = &out->shares_cache}},
        {TUNING | TESTING | PRUNING,
         {"template-dir", 0, "DIR",
          "the kernel templates that opscope-gen was given (the built-in ones)",
          .text = &shop->template_folder}}};
    _Static_assert(COUNT_OF(all) < MAX_OWN_OPTIONS, "a list of options ends with an empty one");
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].groups & (groups | ANY_COMMAND))
            *options++ = all[i].row;
}

static status_t read_operands(const command_t *chosen, operands_t rest,
                              cache_command_options_t *out) {
    for (size_t i = 0; i < rest.count; i++) {
        const char *word = rest.items[i];
        if (chosen->operands != FOLDERS && (!*word || word[strspn(word, "0123456789abcdef")]))
            return FAIL(BAD_INPUT,
                        "'%s' is not a search's key, as opscope-cache list gives them; see "
                        "opscope-cache %s --help",
                        word, chosen->name);
        TRY(parse_repeated_text(word,
                                chosen->operands == FOLDERS ? &out->sources : &out->filter.keys));
    }
    if (chosen->operands == FOLDERS && !rest.count)
        return FAIL(BAD_INPUT, "name the caches to take entries from; they go into --cache-dir");
    if (chosen->operands == SOME_KEYS && filter_is_empty(&out->filter))
        return FAIL(
            BAD_INPUT,
            "say which searches: by a key from opscope-cache list, or by --shape and the like");
    return OK;
}

static status_t read_arguments(const command_t *chosen, int argc, char **argv, arguments_t *out) {
    static const char *const operand_names[] = {
        [NO_OPERANDS] = "", [KEYS] = " [KEY]...", [SOME_KEYS] = " [KEY]...", [FOLDERS] = " DIR..."};
    option_t options[MAX_OWN_OPTIONS] = {0};
    gather_options(chosen->groups, out, options);
    short_name_t name = {0};
    name_append(&name, "opscope-cache %s", chosen->name);
    SCOPED(buffer_free) buffer_t usage = {0};
    buffer_printf(&usage, "Usage: %s [OPTION]...%s\n%c%s.\n\nExamples:\n  %s %s", name.text,
                  operand_names[chosen->operands], toupper(chosen->summary[0]), chosen->summary + 1,
                  name.text, chosen->example);
    operands_t rest;
    TRY(parse_arguments(
        &(program_t){name.text, buffer_text(&usage), options, chosen->operands ? SIZE_MAX : 0},
        argc, argv, &rest));
    if (out->shares_cache)
        cache_allow_sharing();
    out->stock.filter.includes_gpus = chosen->groups & EXPORTING;
    out->stock.tuning.builds_nothing = !(chosen->groups & TESTING);
    if (out->stock.tuning.required_verification == REQUIRE_DEFAULT && !(chosen->groups & EXPORTING))
        out->stock.tuning.required_verification = REQUIRE_NONE; /* nothing ships */
    out->stock.filter.batches = out->batches.sizes;
    out->stock.filter.batch_count = out->batches.count;
    return read_operands(chosen, rest, &out->stock);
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

/* Answers --help and --version, and otherwise says what is amiss. */
static status_t do_without_command(int argc, char **argv) {
    SCOPED(buffer_free) buffer_t usage = {0};
    buffer_printf(&usage, "%s\n\nCommands:", overview);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&usage, "\n  %-8s %s", commands[i].name, commands[i].summary);
    operands_t rest;
    if (argc > 1 && argv[1][0] != '-')
        return FAIL(BAD_INPUT, "unknown command '%s'; see opscope-cache --help", argv[1]);
    parse_arguments(&(program_t){"opscope-cache", buffer_text(&usage), &(option_t){0}, SIZE_MAX},
                    argc, argv, &rest);
    return FAIL(BAD_INPUT, "the command comes first: list, show, verify, prune, merge, key or "
                           "export; see opscope-cache --help");
}

static status_t run_command(const command_t *chosen, const cache_command_options_t *options,
                            json_t *report, bool *has_findings) {
    SCOPED(cache_command_close) cache_command_t opened = {0};
    TRY(cache_command_open(options, &opened));
    json_object_set_new(report, "cache", json_from_text(opened.cache.folder.text));
    const size_t before = json_object_size(report);
    const status_t outcome = chosen->run(&opened, report);
    *has_findings = json_object_size(report) > before;
    return outcome;
}

static status_t run(int argc, char **argv, bool *owes_json) {
    const command_t *chosen = commands;
    while (chosen < commands + COUNT_OF(commands) &&
           (argc < 2 || strcmp(argv[1], chosen->name) != 0))
        chosen++;
    if (chosen == commands + COUNT_OF(commands))
        return do_without_command(argc, argv);
    SCOPED(arguments_free) arguments_t given = {
        .stock = {.tuning.threads = opscope_cpu_count(), .min_days = NAN, .max_bytes = SIZE_MAX}};
    TRY(read_arguments(chosen, argc - 1, argv + 1, &given));
    json_auto_t *report = json_pack("{s:i}", "version", REPORT_VERSION);
    bool has_findings = false;
    const status_t outcome = run_command(chosen, &given.stock, report, &has_findings);
    if (!has_findings)
        return outcome;
    if (outcome != OK)
        add_error_to_report(&report);
    SCOPED(buffer_free) buffer_t text = {0};
    chosen->summarize(report, &text);
    TRY(*owes_json ? print_json(report) : print_text(&text));
    *owes_json = false;
    return outcome;
}

int main(int argc, char **argv) {
    serve_if_worker(argc, argv);
    bool owes_json = wants_json(argc, argv);
    const status_t outcome = run(argc, argv, &owes_json);
    return finish_program("opscope-cache", owes_json, outcome);
}
