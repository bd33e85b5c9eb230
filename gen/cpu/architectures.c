/* The CPU instruction sets, best first. Each family ends with its own portable one. */
#include "gen/cpu/kernel.h"

#if defined(__x86_64__)
enum { HOST_IS_X86 = true };
#else
enum { HOST_IS_X86 = false };
#endif

static const cpu_family_t x86 = {"x86_64", "x86_64-pc-linux-gnu", OPSCOPE_CPU_X86_64, HOST_IS_X86};
static const cpu_family_t arm = {"aarch64", "aarch64-unknown-linux-gnu", OPSCOPE_CPU_AARCH64,
                                 !HOST_IS_X86};

const cpu_family_t *cpu_family_of(uint64_t features) {
    const cpu_family_t *host = HOST_IS_X86 ? &x86 : &arm, *foreign = HOST_IS_X86 ? &arm : &x86;
    return features & foreign->feature ? foreign : host;
}

#define WITH_AVX2 (OPSCOPE_CPU_X86_64 | OPSCOPE_CPU_AVX2)
#define WITH_DOTPROD (OPSCOPE_CPU_AARCH64 | OPSCOPE_CPU_DOTPROD)
#define FLAGS(...) ((const char *const[]){__VA_ARGS__})
#define AVX2_FLAGS "-mavx2", "-mfma", "-mf16c"
#define AVX512_FLAGS \
    AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni"

const architecture_t cpu_architectures[] = {
    {"avx512-bf16", WITH_AVX2 | OPSCOPE_CPU_AVX512 | OPSCOPE_CPU_AVX512_BF16,
     FLAGS(AVX512_FLAGS, NULL),
     .cpu = &(const cpu_traits_t){&x86, 16, 32, MAC_DOT_U8S8, {"c/isa/avx512.h"}},
     .base = &cpu_architectures[1]},
    {"avx512", WITH_AVX2 | OPSCOPE_CPU_AVX512, FLAGS(AVX512_FLAGS, NULL),
     .cpu = &(const cpu_traits_t){&x86, 16, 32, MAC_DOT_U8S8, {"c/isa/avx512.h"}}},
    {"avx-vnni", WITH_AVX2 | OPSCOPE_CPU_AVX_VNNI, FLAGS(AVX2_FLAGS, "-mavxvnni", NULL),
     .cpu = &(const cpu_traits_t){&x86, 8, 16, MAC_DOT_U8S8, {"c/isa/avx2.h", "c/isa/avx-vnni.h"}}},
    {"avx2", WITH_AVX2, FLAGS(AVX2_FLAGS, NULL),
     .cpu = &(const cpu_traits_t){&x86, 8, 16, MAC_PAIRS_TO_I16, {"c/isa/avx2.h"}}},
    {"portable", OPSCOPE_CPU_X86_64, FLAGS(NULL),
     .cpu = &(const cpu_traits_t){&x86, 4, 16, MAC_PAIRS_TO_I16, {"c/isa/portable.h"}}},

    {"neon-i8mm", WITH_DOTPROD | OPSCOPE_CPU_I8MM, FLAGS("-march=armv8.2-a+dotprod+i8mm", NULL),
     .cpu =
         &(const cpu_traits_t){&arm, 4, 32, MAC_MMLA_S8S8, {"c/isa/neon.h", "c/isa/neon-i8mm.h"}}},
    {"neon", WITH_DOTPROD, FLAGS("-march=armv8.2-a+dotprod", NULL),
     .cpu = &(const cpu_traits_t){&arm, 4, 32, MAC_DOT_S8S8_BY_LANE, {"c/isa/neon.h"}}},
    {"portable", OPSCOPE_CPU_AARCH64, FLAGS(NULL),
     .cpu = &(const cpu_traits_t){&arm, 4, 32, MAC_PAIRS_TO_I16, {"c/isa/portable.h"}}},
    {0}};
