/* CPU detection. */
#include "runtime/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/opscope_table.h"

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct {
    unsigned a, b, c, d;
} cpuid_registers;

static cpuid_registers cpuid(unsigned leaf) {
    cpuid_registers out = {0};
    __get_cpuid_count(leaf, 0, &out.a, &out.b, &out.c, &out.d);
    return out;
}

uint64_t opscope_cpu_features(void) {
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    if ((cpuid(1).c & needed) != needed)
        return 0;
    unsigned saved_state, high;
    __asm__("xgetbv" : "=a"(saved_state), "=d"(high) : "c"(0));
    const unsigned xmm_and_ymm = 6;
    if ((saved_state & xmm_and_ymm) != xmm_and_ymm)
        return 0;
    return cpuid(7).b & bit_AVX2 ? OPSCOPE_CPU_AVX2 : 0;
}

void opscope_cpu_name(char *name, size_t size) {
    cpuid_registers words[4] = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004), {0}};
    const char *brand = (const char *)words;
    brand += strspn(brand, " ");
    int length = (int)strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    /* Virtual machines give one brand to several generations, so the numbers matter. */
    unsigned id = cpuid(1).a;
    snprintf(name, size, "%.*s (family %u, model %u)", length, brand,
             (id >> 8 & 15) + (id >> 20 & 255), (id >> 4 & 15) | (id >> 12 & 240));
}
#else
uint64_t opscope_cpu_features(void) {
    return 0;
}

void opscope_cpu_name(char *name, size_t size) {
    char id[32] = "unknown";
    FILE *file = fopen("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "re");
    if (file) {
        if (fscanf(file, "%31s", id) != 1)
            id[0] = '\0';
        fclose(file);
    }
    snprintf(name, size, "AArch64 (%s)", id);
}
#endif

uint32_t opscope_cpu_count(void) {
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (uint32_t)count : 1;
}

size_t opscope_cpu_cache_bytes(void) {
    unsigned long largest = 0;
    for (int index = 0; index < 8; index++) {
        char path[64], line[32];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
        FILE *file = fopen(path, "re");
        if (!file)
            break;
        unsigned long kibibytes = fgets(line, sizeof line, file) ? strtoul(line, NULL, 10) : 0;
        fclose(file);
        if (kibibytes > largest)
            largest = kibibytes;
    }
    return largest ? largest << 10 : (size_t)32 << 20;
}
