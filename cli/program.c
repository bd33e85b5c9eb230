/* Parses arguments with getopt_long, and ends a run. */
#include "cli/program.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory_limit.h"
#include "config.h"
#include "tuner/timing/kernel_report.h"

enum { MAX_OPTIONS = 64, FIRST_CODE = 256, HELP_COLUMN = 28, HELP_WIDTH = 96 };
enum { OPERAND_CODE = 1 }; /* getopt_long's, for an argument that is no option */

typedef struct {
    bool help, version, json, quiet, verbose;
    size_t count, first_common; /* the common options follow the program's own */
    option_t options[MAX_OPTIONS];
} option_table_t;

/* weights/quantize/blas.h says why. OpenBLAS reads this as it is loaded. By then there are threads,
 * and setenv would not be safe. */
__attribute__((constructor)) static void forbid_openblas_threads(void) {
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
}

static void gather_options(const program_t *program, option_table_t *table) {
    const option_t common[] = {{"json", 0, NULL, "print the result as JSON", .set = &table->json},
                               {"quiet", 'q', NULL, "show no progress", .set = &table->quiet},
                               {"verbose", 'v', NULL, "show every step", .set = &table->verbose},
                               {"help", 'h', NULL, "show this help", .set = &table->help},
                               {"version", 0, NULL, "show the version", .set = &table->version}};
    for (const option_t *option = program->options; option->help; option++)
        if (option->name)
            table->options[table->count++] = *option;
    table->first_common = table->count;
    for (size_t i = 0; i < COUNT_OF(common); i++)
        table->options[table->count++] = common[i];
}

/* The description starts at HELP_COLUMN, and wraps at spaces. */
static void print_option(const option_t *option) {
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
    column += printf("--%s %s", option->name, option->value_name ? option->value_name : "");
    int gap = column + 2 < HELP_COLUMN ? HELP_COLUMN - column : 2;
    for (const char *word = option->help; *word; gap = 1) {
        const int length = (int)strcspn(word, " ");
        if (column + gap + length > HELP_WIDTH) {
            printf("\n");
            column = 0;
            gap = HELP_COLUMN;
        }
        column += printf("%*s%.*s", gap, "", length, word);
        word += length + (word[length] == ' ');
    }
    printf("\n");
}

static void print_help(const program_t *program, const option_table_t *table) {
    printf("%s\n", program->usage);
    if (program->options->name)
        printf("\nOptions:\n");
    for (const option_t *option = program->options; option->help; option++) {
        if (option->name)
            print_option(option);
        else
            printf("\n%s:\n", option->help);
    }
    printf("\nGeneral options:\n");
    for (size_t i = table->first_common; i < table->count; i++)
        print_option(&table->options[i]);
    printf("\nExit status:\n"
           "  0  success\n"
           "  1  verification failed, or a check that an option asked for\n"
           "  2  bad arguments or input\n"
           "  3  a compiler or a device is missing\n"
           "  4  a system error, such as a full disk\n");
}

/* getopt_long takes any unambiguous prefix, which a later release's new option could break. */
static bool is_spelled_out(const option_t *option, const char *word) {
    return word[1] != '-' || strcspn(word + 2, "=") == strlen(option->name);
}

static status_t apply_option(const option_t *option, const char *value) {
    if (option->value_name && !*value)
        return FAIL(BAD_INPUT, "--%s needs a value: %s", option->name, option->value_name);
    if (option->set)
        *option->set = true;
    else if (option->text)
        *option->text = value;
    else if (option->parse(value, option->destination) != OK)
        return FAIL(BAD_INPUT, "--%s: %s", option->name, failure_message());
    return OK;
}

static const option_t *find_option(const option_table_t *table, int code) {
    for (size_t i = 0; i < table->count; i++)
        if (code == FIRST_CODE + (int)i || (code && code == table->options[i].letter))
            return &table->options[i];
    return NULL;
}

/* Moves the operands to the front of `argv`. The leading '-' lets options follow them, even with
 * POSIXLY_CORRECT set. */
static status_t read_options(const program_t *program, const option_table_t *table, int argc,
                             char **argv, operands_t *operands) {
    struct option long_options[MAX_OPTIONS + 1] = {0};
    short_name_t letters = {"-:"};
    for (size_t i = 0; i < table->count; i++) {
        const option_t *option = &table->options[i];
        long_options[i] =
            (struct option){option->name, option->value_name != NULL, NULL, FIRST_CODE + (int)i};
        if (option->letter)
            name_append(&letters, option->value_name ? "%c:" : "%c", option->letter);
    }
    *operands = (operands_t){0, argv + 1};
    for (int code; (code = getopt_long(argc, argv, letters.text, long_options, NULL)) != -1;) {
        if (code == OPERAND_CODE) {
            operands->items[operands->count++] = optarg;
            continue;
        }
        const option_t *option = find_option(table, code == ':' ? optopt : code);
        const char *word = argv[optind - 1 - (option && code != ':' && optarg == argv[optind - 1])];
        if (!option && optopt > 0 && optopt < FIRST_CODE)
            return FAIL(BAD_INPUT, "unknown option '-%c'; see %s --help", optopt, program->name);
        if (!option || (code >= FIRST_CODE && !is_spelled_out(option, word)))
            return FAIL(BAD_INPUT, "unknown option '%s'; see %s --help", word, program->name);
        TRY(apply_option(option, code == ':' || !optarg ? "" : optarg));
    }
    while (optind < argc) /* those after "--" */
        operands->items[operands->count++] = argv[optind++];
    return OK;
}

/* Undoes two things that a parent process may leave. If a standard stream is closed, the first file
 * opened would take its number, so it gets a descriptor on which reads and writes still fail. If
 * SIGCHLD is ignored, no child's exit status could be read. */
static void reset_inherited_state(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_PATH);
    signal(SIGCHLD, SIG_DFL);
}

status_t parse_arguments(const program_t *program, int argc, char **argv, operands_t *operands) {
    reset_inherited_state();
    char json_head[64];
    snprintf(json_head, sizeof json_head, "{\"version\": %d, \"error\": ", REPORT_VERSION);
    adapt_to_memory_limit(program->name, wants_json(argc, argv) ? json_head : NULL);
    option_table_t table = {0};
    gather_options(program, &table);
    TRY(read_options(program, &table, argc, argv, operands));
    if (table.help)
        print_help(program, &table);
    else if (table.version)
        printf("%s %s\n", program->name, PACKAGE_VERSION);
    if (table.help || table.version)
        exit(finish_program(program->name, false, OK));
    log_set_level(table.verbose ? LOG_VERBOSE : table.quiet ? LOG_QUIET : LOG_NORMAL);
    if (operands->count > program->max_operands)
        return FAIL(BAD_INPUT, "unexpected argument '%s'; see %s --help",
                    operands->items[program->max_operands], program->name);
    return OK;
}

bool wants_json(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--json") == 0)
            return true;
    return false;
}

status_t print_text(buffer_t *text) {
    TRY(buffer_status(text));
    log_clear();
    if (text->data)
        make_printable(text->data);
    fputs(buffer_text(text), stdout);
    return OK;
}

status_t print_json(const json_t *value) {
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(value, &text));
    log_clear();
    fputs(text.data, stdout);
    return OK;
}

void add_error_to_report(json_t **report) {
    if (!*report)
        *report = json_pack("{s:i}", "version", REPORT_VERSION);
    json_object_set_new(*report, "error", json_from_text(failure_message()));
}

int finish_program(const char *program_name, bool as_json, status_t outcome) {
    log_clear();
    if (outcome == OK && (fflush(stdout) != 0 || ferror(stdout)))
        outcome = FAIL(SYSTEM_ERROR, "cannot write the result: %s", strerror(errno));
    if (outcome == OK)
        return OK;
    if (outcome == UNAVAILABLE || outcome == SYSTEM_ERROR)
        mention_memory_limit();
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", failure_message());
    if (as_json) {
        json_auto_t *report = NULL;
        add_error_to_report(&report);
        print_json(report);
    }
    log_failure(program_name, message);
    return (int)outcome;
}
