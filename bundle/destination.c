/* Works out the defaults of -o and --bundle-name. */
#include "bundle/destination.h"

#include <string.h>

#include "bundle/library.h"

status_t destination_find(const char *stem, const char *folder, const char *name,
                          destination_t *out) {
    TRY(folder ? path_printf(&out->folder, "%s", folder)
               : path_printf(&out->folder, "%s.opscope", stem));
    char *text = out->folder.text; /* "out/" and "out/." are "out" */
    for (size_t end = strlen(text);
         end > 1 && (text[end - 1] == '/' || strcmp(text + end - 2, "/.") == 0);)
        text[--end] = '\0';
    if (name)
        TRY(library_name_check(name));
    path_t folder_stem;
    path_stem(text, &folder_stem);
    out->name = library_name_from(name ? name : folder_stem.text);
    return OK;
}

json_t *destination_to_json(const destination_t *destination, const architecture_t *first_arch) {
    const cpu_family_t *family =
        first_arch && first_arch->cpu ? first_arch->cpu->family : cpu_family_of(0);
    const short_name_t symbol = library_symbol(destination->name.text);
    return json_pack("{s:o, s:s, s:s?, s:s?}", "path", json_from_text(destination->folder.text),
                     "name", destination->name.text, "symbol", first_arch ? symbol.text : NULL,
                     "cross_family", family->is_host ? NULL : family->name);
}
