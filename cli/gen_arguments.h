/* opscope-gen's command line. */
#ifndef CLI_GEN_ARGUMENTS_H
#define CLI_GEN_ARGUMENTS_H

#include "cli/option_values.h"
#include "pipeline/pipeline.h"
#include "report/files.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    pipeline_options_t job;
    batch_list_t batches;
    const char *weights_argument; /* for messages: "PATH" or "--tensor" */
    const char *format_name;      /* which means more for shapes than for weights */
    const char *override_file, *baseline_file;
    tolerances_t tolerances;
    report_files_t report_files;
    bool explain, list_devices, shares_cache;
} gen_arguments_t;

/* Also checks that the options go together, and that the files to be written can be. What killed
 * runs left beside those is removed. */
status_t gen_arguments_read(int argc, char **argv, gen_arguments_t *out);
void gen_arguments_free(gen_arguments_t *arguments);

#endif
