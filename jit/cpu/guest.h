/* Links a plan's objects, unchanged, into a program for an emulator to run. */
#ifndef JIT_CPU_GUEST_H
#define JIT_CPU_GUEST_H

#include "gen/generator.h"

/* A backend's check_load_tools(), load() and unload(). Every step's module is the whole program. */
status_t guest_check_tools(void);
status_t guest_load(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                    void **handle);
void guest_unload(void *handle);

#endif
