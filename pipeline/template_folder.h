/* Templates from a folder, in place of the embedded ones. */
#ifndef PIPELINE_TEMPLATE_FOLDER_H
#define PIPELINE_TEMPLATE_FOLDER_H

#include "gen/templates.h"

typedef struct {
    template_set *templates;
    buffer *contents;
    size_t count;
} template_overrides;

/* `folder` is laid out like templates/, or like one target's folder in it, and need hold only the
 * files that differ. NULL overrides nothing. */
status overrides_load(const char *folder, template_overrides *out);
void overrides_free(template_overrides *subject);

#endif
