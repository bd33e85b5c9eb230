/* Matches names, and finds the module in a layer's. */
#include "weights/import/tensor_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

bool name_ends_with(const char *name, const char *ending) {
    if (strlen(name) < strlen(ending))
        return false;
    const char *tail = name + strlen(name) - strlen(ending);
    return strcmp(tail, ending) == 0 &&
           (!isalpha((unsigned char)*ending) || tail == name || tail[-1] == '.');
}

bool name_ends_with_any(const char *name, const char *const *endings) {
    while (*endings && !name_ends_with(name, *endings))
        endings++;
    return *endings;
}

bool name_matches_any(const char *name, const char *const *globs) {
    while (*globs && fnmatch(*globs, name, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
        globs++;
    return *globs;
}

dotted_name_t to_dotted_name(const char *name) {
    static const char *const wrappers[] = {
        ":0", "..value", ".value", ".raw_value", "..ATTRIBUTES.VARIABLE_VALUE", NULL};
    dotted_name_t out;
    snprintf(out.text, sizeof out.text, "%s", name);
    for (char *slash = out.text; (slash = strchr(slash, '/'));)
        *slash = '.';
    for (const char *const *ending = wrappers; *ending; ending++)
        if (name_ends_with(out.text, *ending))
            out.text[strlen(out.text) - strlen(*ending)] = '\0';
    return out;
}

const stored_tensor_t *find_sibling(const tensor_file_t *file, const char *name, const char *ending,
                                    const char *replacement) {
    if (!name_ends_with(name, ending))
        return NULL;
    SCOPED(buffer_free) buffer_t sibling = {0};
    buffer_printf(&sibling, "%.*s%s", (int)(strlen(name) - strlen(ending)), name, replacement);
    return tensor_file_find(file, buffer_text(&sibling));
}

size_t module_length(const layer_t *layer) {
    dotted_name_t name = to_dotted_name(layer->name);
    char *dot = strrchr(name.text, '.');
    if (layer->slices && dot)
        *dot = '\0';
    const size_t length = strlen(name.text);
    for (const char *const *leaf = STRING_LIST("weight", "kernel", "lora"); *leaf; leaf++)
        if (name_ends_with(name.text, *leaf))
            return length - strlen(*leaf);
    return length;
}
