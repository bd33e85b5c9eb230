/* CPU detection. */
#include "runtime/cpu.h"

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/opscope_table.h"

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct {
    unsigned a, b, c, d;
} cpuid_registers_t;

static cpuid_registers_t cpuid(unsigned leaf, unsigned subleaf) {
    cpuid_registers_t out = {0};
    __get_cpuid_count(leaf, subleaf, &out.a, &out.b, &out.c, &out.d);
    return out;
}

static bool has_all(unsigned bits, unsigned mask) {
    return (bits & mask) == mask;
}

/* CPUID tells what the processor has, and XGETBV which registers the operating system saves. */
uint64_t opscope_cpu_features(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe0 };
    enum { AVX_VNNI_BIT = 1 << 4, BF16_BIT = 1 << 5 }; /* cpuid.h is too old for them in places */
    uint64_t features = OPSCOPE_CPU_X86_64;
    if (!has_all(cpuid(1, 0).c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return features;
    unsigned saved, high;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    const cpuid_registers_t extended = cpuid(7, 0);
    if (!has_all(saved, YMM_STATE) || !has_all(extended.b, bit_AVX2))
        return features;
    features |= OPSCOPE_CPU_AVX2;
    const unsigned newer = extended.a >= 1 ? cpuid(7, 1).a : 0;
    if (has_all(newer, AVX_VNNI_BIT))
        features |= OPSCOPE_CPU_AVX_VNNI;
    if (has_all(saved, ZMM_STATE) && has_all(extended.c, bit_AVX512VNNI) &&
        has_all(extended.b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        features |= OPSCOPE_CPU_AVX512;
    if (features & OPSCOPE_CPU_AVX512 && has_all(newer, BF16_BIT) &&
        has_all(extended.c, bit_AVX512VBMI | bit_GFNI))
        features |= OPSCOPE_CPU_AVX512_BF16;
    return features;
}

void opscope_cpu_name(char *name, size_t size) {
    cpuid_registers_t words[4] = {
        cpuid(0x80000002, 0), cpuid(0x80000003, 0), cpuid(0x80000004, 0), {0}};
    const char *brand = (const char *)words;
    brand += strspn(brand, " ");
    int length = (int)strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    /* Virtual machines give one brand to several generations, so the numbers matter. */
    unsigned id = cpuid(1, 0).a;
    snprintf(name, size, "%.*s (family %u, model %u)", length, brand,
             (id >> 8 & 15) + (id >> 20 & 255), (id >> 4 & 15) | (id >> 12 & 240));
}
#else
#include <sys/auxv.h>

uint64_t opscope_cpu_features(void) {
    return OPSCOPE_CPU_AARCH64 | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? OPSCOPE_CPU_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? OPSCOPE_CPU_I8MM : 0);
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
    const uint32_t quota = opscope_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    if (count > quota)
        count = quota;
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
