/* Checks a kernel's source before it is compiled: that it parses, that each entry point is defined
 * with the kernel signature, that it calls nothing outside itself, and that it has no mutable
 * static data. Errors name the template and line. */
#ifndef JIT_CPU_CONTRACT_H
#define JIT_CPU_CONTRACT_H

#include "gen/generator.h"

status_t check_contract(const generated_plan_t *plan, size_t unit, const architecture_t *arch);

#endif
