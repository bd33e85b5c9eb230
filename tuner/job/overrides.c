/* Reads --template-dir. */
#include "tuner/job/overrides.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"

static status override(const char *folder, embedded_file *each, buffer *content, bool *found) {
    const char *names[] = {each->name, strchr(each->name, '/') + 1};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        path full;
        TRY(path_printf(&full, "%s/%s", folder, names[i]));
        if (access(full.text, F_OK) != 0)
            continue;
        TRY(file_read(full.text, content));
        *each = (embedded_file){each->name, buffer_text(content), content->size};
        *found = true;
        break;
    }
    return OK;
}

status overrides_load(const char *folder, template_overrides *out) {
    size_t count = 0;
    while (embedded_templates[count].name)
        count++;
    TRY(ALLOCATE(out->templates, count + 1));
    TRY(ALLOCATE(out->contents, count));
    out->count = count;
    memcpy(out->templates, embedded_templates, count * sizeof *out->templates);
    bool found = !folder;
    for (size_t i = 0; folder && i < count; i++)
        TRY(override(folder, &out->templates[i], &out->contents[i], &found));
    if (!found)
        return FAIL(BAD_INPUT,
                    "%s holds no template; lay it out like the source's templates/ "
                    "folder, as in c/skeleton.c",
                    folder);
    return OK;
}

void overrides_free(template_overrides *subject) {
    for (size_t i = 0; i < subject->count; i++)
        buffer_free(&subject->contents[i]);
    free(subject->contents);
    free(subject->templates);
    *subject = (template_overrides){0};
}
