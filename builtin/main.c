/* opscope-builtin: makes the built-in kernel library during the build, or tunes its table. */
#include <fnmatch.h>

#include "builtin/generate.h"
#include "builtin/tiles.h"
#include "builtin/tune.h"
#include "cli/option_values.h"
#include "cli/program.h"

static const char usage[] = "Usage: opscope-builtin -o DIR TILES\n"
                            "       opscope-builtin --tune TILES\n"
                            "\n"
                            "Generates and verifies the built-in kernel library from a table of "
                            "tiles, or tunes that table\n"
                            "on this CPU and rewrites it. Tune on an idle machine.\n";

typedef struct {
    tuning_options_t tuning;
    const char *output, *only;
    bool tunes;
    effort_t effort;
} arguments_t;

static void arguments_free(arguments_t *arguments) {
    text_list_free(&arguments->tuning.architectures);
}

static status_t add_family_architectures(text_list_t *names) {
    for (const architecture_t *arch = cpu_generator.architectures; arch->name; arch++)
        if (arch->cpu->family->is_host && !is_portable(arch))
            TRY(parse_comma_list(arch->name, names));
    return OK;
}

/* The table is saved after each step, since all of them take minutes. */
static status_t tune_table(tuning_context_t *context, const arguments_t *arguments, json_t *tiles,
                           const char *path) {
    for (tuner_t *tuner = context->tuners; tuner < context->tuners + context->tuner_count;
         tuner++) {
        const char *signature;
        json_t *entry;
        json_object_foreach(tiles, signature, entry) {
            if (!is_timed(&tuner->device) || fnmatch(arguments->only, signature, 0) != 0)
                continue;
            TRY(with_context(signature, builtin_tune(tuner, signature, arguments->effort, entry)));
            TRY(tiles_write(path, tiles));
        }
        worker_stop(&tuner->worker);
    }
    return OK;
}

static status_t run(int argc, char **argv) {
    SCOPED(arguments_free) arguments_t arguments = {
        .tuning.threads = 1, .only = "*", .effort = EFFORT_NORMAL};
    tuning_options_t *tuning = &arguments.tuning;
    const option_t options[] = {
        {"output", 'o', "DIR", "where the library goes", .text = &arguments.output},
        {"tune", 0, NULL, "tune the instruction sets that run here", .set = &arguments.tunes},
        {"only", 0, "GLOB", "tune only the signatures that match", .text = &arguments.only},
        {"effort", 0, "LEVEL", "quick, normal (the default) or exhaustive", .parse = parse_effort,
         .destination = &arguments.effort},
        {"arch", 0, "LIST", "instruction sets (default: all of this CPU's family)",
         .parse = parse_comma_list, .destination = &tuning->architectures},
        {"cache-dir", 0, "DIR", "where compiled kernels are kept", .text = &tuning->cache_folder},
        {"template-dir", 0, "DIR", "templates to use in place of the usual ones",
         .text = &tuning->template_folder},
        {0}};
    operands_t operands;
    TRY(parse_arguments(&(program_t){"opscope-builtin", usage, options, 1}, argc, argv, &operands));
    if (operands.count != 1 || arguments.tunes == (arguments.output != NULL))
        return FAIL(BAD_INPUT, "give the table of tiles, and either -o DIR or --tune");
    if (!tuning->architectures.count)
        TRY(add_family_architectures(&tuning->architectures));
    tuning->builds_nothing = arguments.tunes;

    json_auto_t *tiles = NULL;
    SCOPED(tuning_context_close) tuning_context_t context = {0};
    TRY(tiles_read(operands.items[0], &tiles));
    TRY(tuning_context_open(tuning, &context));
    TRY(tuning_context_find_devices(tuning, &context));
    if (!context.fallback.arch)
        return FAIL(BAD_INPUT, "--arch: portable is always included, and has no tiles");
    return arguments.tunes ? tune_table(&context, &arguments, tiles, operands.items[0])
                           : builtin_generate(&context, tiles, arguments.output);
}

int main(int argc, char **argv) {
    serve_if_worker(argc, argv);
    return finish_program("opscope-builtin", false, run(argc, argv));
}
