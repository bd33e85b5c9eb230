/* What the programs share: options, help, and how a run ends. */
#ifndef CLI_PROGRAM_H
#define CLI_PROGRAM_H

#include "base/json.h"

/* One row of a program's table of options. Exactly one of `set`, `text` and `parse` is given. */
typedef struct {
    const char *name; /* after "--" */
    char letter;
    const char *value_name, *help;
    bool *set;
    const char **text;
    status_t (*parse)(const char *value, void *destination);
    void *destination;
} option_t;

/* A row that starts a titled group in --help. */
#define OPTION_GROUP(title) {.help = (title)}

/* packaging/manual.sh and completion.bash parse --help, so `usage` keeps to this form: "Usage:"
 * lines, the description, and then sections that each open with a title and a colon, such as
 * "Examples:". It is printed as it stands, so its lines must fit in 100 columns. */
typedef struct {
    const char *name, *usage;
    const option_t *options; /* ends with {0} */
    size_t max_operands;
} program_t;

typedef struct {
    size_t count;
    char **items;
} operands_t;

/* A program's first step. It handles --help, --version, -q and -v itself. */
status_t parse_arguments(const program_t *program, int argc, char **argv, operands_t *operands);

/* Whether --json was given, even if the arguments were otherwise bad. */
bool wants_json(int argc, char **argv);

/* Writes to standard output. Names from files may be in `text`, so control characters are hidden.
 */
status_t print_text(buffer_t *text);
status_t print_json(const json_t *value);

/* Puts the last failure in a report, which is made if `*report` is NULL. */
void add_error_to_report(json_t **report);

/* Reports a failure, and gives main() its return value. */
int finish_program(const char *program_name, bool as_json, status_t outcome);

#endif
