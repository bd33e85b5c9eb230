/* What all generators share. */
#include "gen/generator.h"

void search_space_free(search_space *space) {
    free(space->candidates);
    *space = (search_space){0};
}

void draft_free(draft *subject) {
    for (size_t i = 0; i < MOST_PARTS; i++)
        buffer_free(&subject->sources[i]);
    *subject = (draft){0};
}

const char *io_type_name(opscope_type type) {
    static const char *const names[] = {
        [OPSCOPE_F32] = "f32", [OPSCOPE_F16] = "f16", [OPSCOPE_BF16] = "bf16"};
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}
