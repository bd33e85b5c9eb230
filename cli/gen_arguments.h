/* opscope-gen's command line. */
#ifndef CLI_GEN_ARGUMENTS_H
#define CLI_GEN_ARGUMENTS_H

#include "cli/values.h"
#include "pipeline/job.h"
#include "report/files.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    job_options job;
    batch_list batches;
    const char *override_file, *baseline_file;
    tolerances allowed;
    report_files files;
    bool explains, lists_devices;
} gen_arguments;

/* Also checks that the options go together, and that the files to be written can be. What killed
 * runs left beside those is removed. */
status gen_arguments_read(int argc, char **argv, gen_arguments *out);
void gen_arguments_free(gen_arguments *given);

#endif
