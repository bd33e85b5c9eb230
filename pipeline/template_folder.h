/* Templates from a folder, in place of the embedded ones. */
#ifndef PIPELINE_TEMPLATE_FOLDER_H
#define PIPELINE_TEMPLATE_FOLDER_H

#include "gen/templates.h"

typedef struct {
    template_set_t *templates;
    buffer_t *contents;
    size_t count;
} template_folder_t;

/* `folder` is laid out like templates/, or like one target's folder in it, and need hold only the
 * files that differ. NULL overrides nothing. */
status_t template_folder_load(const char *folder, template_folder_t *out);
void template_folder_free(template_folder_t *folder);

#endif
