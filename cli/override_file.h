/* The --overrides file. A line is a glob and then its settings; `#` begins a comment.
 *
 *     wte.weight   format=int8
 *     *.mlp.*      max-error=0.1 activations=float */
#ifndef CLI_OVERRIDE_FILE_H
#define CLI_OVERRIDE_FILE_H

#include "pipeline/pipeline.h"

/* A line starts from `defaults`, but one that sets a format or a budget inherits neither. */
status_t override_file_read(const char *name, const choice_options_t *defaults,
                            override_list_t *out);
void override_list_free(override_list_t *list);

#endif
