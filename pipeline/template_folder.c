/* Reads --template-dir. */
#include "pipeline/template_folder.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"

static status_t override(const char *folder, embedded_file_t *file, buffer_t *content,
                         bool *has_any) {
    const char *names[] = {file->name, strchr(file->name, '/') + 1};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        path_t full;
        TRY(path_printf(&full, "%s/%s", folder, names[i]));
        if (access(full.text, F_OK) != 0)
            continue;
        TRY(file_read(full.text, content));
        *file = (embedded_file_t){file->name, buffer_text(content), content->size};
        *has_any = true;
        break;
    }
    return OK;
}

static bool has_template_extension(const char *name) {
    const char *extension = strrchr(name, '.');
    for (const embedded_file_t *file = embedded_templates; extension && file->name; file++)
        if (strcmp(extension, strrchr(file->name, '.')) == 0)
            return true;
    return false;
}

static bool is_template_name(const char *name) {
    for (const embedded_file_t *file = embedded_templates; file->name; file++)
        if (strcmp(name, file->name) == 0 || strcmp(name, strchr(file->name, '/') + 1) == 0)
            return true;
    return false;
}

/* Whether it begins with c/, cuda/ or the like. */
static bool is_in_target_folder(const char *name) {
    for (const embedded_file_t *file = embedded_templates; file->name; file++)
        if (strncmp(name, file->name, strcspn(file->name, "/") + 1) == 0)
            return true;
    return false;
}

/* A misnamed file, or one from another version, would otherwise pass for an edit that changed
 * nothing. Sources outside the targets' folders may be the user's own, or a bundle's, so they get a
 * warning. */
static status_t check_name(const char *folder, const char *name, bool is_folder, void *context) {
    (void)context;
    if (is_folder || !has_template_extension(name) || is_template_name(name))
        return OK;
    if (is_in_target_folder(name))
        return FAIL(BAD_INPUT,
                    "%s/%s has the name of no template; names change between versions, so copy "
                    "the file again from this version's templates/ folder, or remove it",
                    folder, name);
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
    bool has_any = !folder;
    for (size_t i = 0; folder && i < count; i++)
        TRY(override(folder, &out->templates[i], &out->contents[i], &has_any));
    if (!has_any)
        return FAIL(BAD_INPUT,
                    "%s holds no template of this version; lay it out like the source's templates/ "
                    "folder, as in c/gemm.c",
                    folder);
    return folder ? folder_walk(folder, check_name, NULL) : OK;
}

void template_folder_free(template_folder_t *folder) {
    for (size_t i = 0; i < folder->count; i++)
        buffer_free(&folder->contents[i]);
    free(folder->contents);
    free(folder->templates);
    *folder = (template_folder_t){0};
}
