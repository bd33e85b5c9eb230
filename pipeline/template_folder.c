/* Reads --template-dir. */
#include "pipeline/template_folder.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"

static status_t override(const char *folder, embedded_file_t *each, buffer_t *content,
                         bool *found) {
    const char *names[] = {each->name, strchr(each->name, '/') + 1};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        path_t full;
        TRY(path_printf(&full, "%s/%s", folder, names[i]));
        if (access(full.text, F_OK) != 0)
            continue;
        TRY(file_read(full.text, content));
        *each = (embedded_file_t){each->name, buffer_text(content), content->size};
        *found = true;
        break;
    }
    return OK;
}

static bool has_template_extension(const char *name) {
    const char *extension = strrchr(name, '.');
    for (const embedded_file_t *each = embedded_templates; extension && each->name; each++)
        if (strcmp(extension, strrchr(each->name, '.')) == 0)
            return true;
    return false;
}

/* A misnamed file would otherwise pass for an edit that changed nothing. */
static status_t warn_if_unused(const char *folder, const char *name, bool is_folder, void *unused) {
    (void)unused;
    if (is_folder || !has_template_extension(name))
        return OK;
    for (const embedded_file_t *each = embedded_templates; each->name; each++)
        if (strcmp(name, each->name) == 0 || strcmp(name, strchr(each->name, '/') + 1) == 0)
            return OK;
    log_warning("%s/%s has the name of no template, so it is not used", folder, name);
    return OK;
}

status_t template_folder_load(const char *folder, template_folder_t *out) {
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
                    "folder, as in c/gemm.c",
                    folder);
    return folder ? folder_walk(folder, warn_if_unused, NULL) : OK;
}

void template_folder_free(template_folder_t *subject) {
    for (size_t i = 0; i < subject->count; i++)
        buffer_free(&subject->contents[i]);
    free(subject->contents);
    free(subject->templates);
    *subject = (template_folder_t){0};
}
