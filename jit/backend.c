/* Code that the backends share. */
#include "jit/backend.h"

status_t backend_check_emulated(const backend_t *backend) {
    const backend_t *loader = backend->emulated;
    return loader && loader->check_load_tools ? loader->check_load_tools() : OK;
}

typedef struct {
    buffer_t objects[MAX_UNITS];
    opscope_module modules[MAX_UNITS];
} loaded_units_t;

status_t load_modules(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                      opscope_module (*module_of)(const buffer_t *object), void **handle) {
    loaded_units_t *units;
    TRY(ALLOCATE(units, 1));
    *handle = units;
    for (size_t i = 0; i < MAX_UNITS && objects[i].size; i++) {
        buffer_append(&units->objects[i], objects[i].data, objects[i].size);
        TRY(buffer_status(&units->objects[i]));
        units->modules[i] = module_of(&units->objects[i]);
    }
    for (size_t i = 0; i < descriptor->step_count; i++) {
        descriptor->steps[i].module = &units->modules[descriptor->units[i]];
        descriptor->steps[i].entry = descriptor->symbols[i];
    }
    return OK;
}

void unload_modules(void *handle) {
    loaded_units_t *units = handle;
    for (size_t i = 0; i < MAX_UNITS; i++)
        buffer_free(&units->objects[i]);
    free(units);
}
