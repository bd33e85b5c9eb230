/* Override files, with their formats, budgets and activation types. An input is the file. */
#include <string.h>

#include "cli/override_file.h"
#include "tests/fuzz/support.h"

static bool read_text(const buffer_t *text, override_list_t *out) {
    static const choice_options_t defaults = {.has_budget = true, .budget = 0.25};
    put_file("overrides", text->data, text->size);
    return accepts(override_file_read("overrides", &defaults, out));
}

static void add_windows_marks(input_t text, buffer_t *out) {
    static const char mark[] = "\xef\xbb\xbf";
    if (text.size < strlen(mark) || memcmp(text.bytes, mark, strlen(mark)) != 0)
        buffer_printf(out, "%s", mark);
    for (size_t i = 0; i < text.size; i++) {
        if (text.bytes[i] == '\n' && (i == 0 || text.bytes[i - 1] != '\r'))
            buffer_printf(out, "\r");
        buffer_append(out, &text.bytes[i], 1);
    }
}

/* Whatever is printed for people must be taken back. */
static short_name_t checked_settings(const choice_options_t *options) {
    short_name_t all = {0};
    if (options->has_format) {
        format_t again;
        all = format_name(&options->format);
        PROMISE(format_parse(all.text, &again) == OK && same_storage(&again, &options->format));
    }
    if (options->has_activations) {
        activations_t again;
        const short_name_t name = activations_name(&options->activations);
        PROMISE(activations_parse(name.text, &again) == OK);
        PROMISE(same_activations(&again, &options->activations));
        name_append(&all, " %s", name.text);
    }
    PROMISE(error_budget_of(options) >= 0);
    name_append(&all, " %a", error_budget_of(options));
    return all;
}

void fuzz(const uint8_t *bytes, size_t size) {
    SCOPED(buffer_free) buffer_t plain = {0}, marked = {0};
    buffer_append(&plain, bytes, size);
    add_windows_marks((input_t){bytes, size}, &marked);
    SCOPED(override_list_free) override_list_t ours = {0}, theirs = {0};
    const bool is_good = read_text(&plain, &ours);
    PROMISE(read_text(&marked, &theirs) == is_good && ours.count == theirs.count);
    for (size_t i = 0; is_good && i < ours.count; i++) {
        const tensor_override_t *a = &ours.items[i], *b = &theirs.items[i];
        PROMISE(*a->glob && strcmp(a->glob, b->glob) == 0 && strcmp(a->location, b->location) == 0);
        PROMISE(strcmp(checked_settings(&a->choice).text, checked_settings(&b->choice).text) == 0);
    }
}
