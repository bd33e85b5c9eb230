/* The CUDA architectures. Rates come from the datasheet of one reference GPU each, and are those of
 * mma with f32 accumulators. sm_90 and sm_100 reach theirs only through other instructions, so they
 * are marked down, and run fp8 as f16. sm_90a has wgmma's. No datasheet gives L2's bandwidth, so it
 * is taken as 2.5 times DRAM's. */
#include "gen/cuda/kernel.h"

#define KIB ((size_t)1024)
#define ARCHITECTURE(suffix, needs, extends, ...)                                         \
    {                                                                                     \
        .name = "sm_" #suffix, .features = (needs), .base = (extends),                    \
        .compiler_flags =                                                                 \
            (const char *const[]){"--gpu-architecture=sm_" #suffix, "--std=c++17", NULL}, \
        .gpu = &(const gpu_traits_t) {                                                    \
            __VA_ARGS__                                                                   \
        }                                                                                 \
    }
#define SM(number, ...) ARCHITECTURE(number, number, NULL, __VA_ARGS__)
#define SM_A(number, base, ...)                                                          \
    ARCHITECTURE(number##a, (number) | OPSCOPE_CUDA_EXACT_SM, &cuda_architectures[base], \
                 __VA_ARGS__)

enum { SM_90 = 3 }; /* its place below */

// clang-format off
const architecture_t cuda_architectures[] = {
    /*              card         SMs  threads  shared memory:        clock   DRAM     L2       multiply-adds:
                                               a block    an SM                                f32  f16   int8  fp8 */
    SM(120,         "RTX 5090",  170, 1536,     99 * KIB, 100 * KIB, 2.41e9, 1.79e12, 4.48e12, 128,  256, 1024,  512),
    SM(100,         "B200",      148, 2048,    227 * KIB, 228 * KIB, 1.85e9, 7.70e12, 19.2e12, 128, 1024, 2048, 1024),
    SM_A(90, SM_90, "H100 SXM",  132, 2048,    227 * KIB, 228 * KIB, 1.83e9, 3.35e12, 8.38e12, 128, 2048, 4096, 4096),
    SM(90,          "H100 SXM",  132, 2048,    227 * KIB, 228 * KIB, 1.83e9, 3.35e12, 8.38e12, 128, 1280, 2560, 1280),
    SM(89,          "L40S",      142, 1536,     99 * KIB, 100 * KIB, 2.52e9, 0.86e12, 2.16e12, 128,  512, 1024, 1024),
    SM(86,          "A10",        72, 1536,     99 * KIB, 100 * KIB, 1.70e9, 0.60e12, 1.50e12, 128,  512, 1024,    0),
    SM(80,          "A100 80GB", 108, 2048,    163 * KIB, 164 * KIB, 1.41e9, 2.04e12, 5.10e12,  64, 1024, 2048,    0),
    SM(75,          "T4",         40, 1024,     64 * KIB,  64 * KIB, 1.59e9, 0.32e12, 0.80e12,  64,    0,    0,    0),
    {0}};
// clang-format on
