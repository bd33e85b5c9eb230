/* Parses the options that override a checkpoint's config. */
#include "cli/import_options.h"

status_t parse_lora_alpha(const char *text, void *options) {
    import_options_t *out = options;
    if (parse_real_number(text, &out->lora_alpha) != OK || out->lora_alpha == 0)
        return FAIL(BAD_INPUT, "'%s' is not a number above 0, such as 16", text);
    return OK;
}

status_t parse_gptq_format(const char *text, void *options) {
    static const char *const words[] = {"gptq", "gptq_v2", NULL};
    size_t index;
    TRY(parse_keyword(text, words, &index));
    ((import_options_t *)options)->gptq_format = words[index];
    return OK;
}
