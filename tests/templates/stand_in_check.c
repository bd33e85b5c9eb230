/* Compares stand_in.h with SIMDe on random bytes. The exit status has a bit for each function
 * that differs. */
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/f16c.h>
#include <string.h>

#define ONLY_FUNCTIONS
#include "tests/templates/stand_in.h"

typedef union {
    simde__m512i simde;
    simde__m256i simde_halves[2];
    simde__m256 simde_floats[2];
    simde__m128i simde_quarters[4];
    chars_512 chars;
    shorts_512 shorts;
    shorts_256 halves;
    ints_512 ints;
    floats_512 floats;
    unsigned char bytes[64];
} any_t;

static int differ(any_t a, any_t b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) != 0;
}

int main(void) {
    int faults = 0;
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        any_t a, b, picked, converted;
        for (int i = 0; i < 128; i++)
            (i < 64 ? a.bytes : b.bytes)[i % 64] = (seed = seed * 1664525 + 1013904223) >> 24;
        const any_t sums = {.ints = a.ints >> 2}, finite = {.shorts = a.shorts & ~0x400};
        for (int i = 0; i < 2; i++) {
            picked.simde_floats[i] =
                simde_mm256_permutevar_ps(a.simde_floats[i], b.simde_halves[i]);
            converted.simde_floats[i] = simde_mm256_cvtph_ps(finite.simde_quarters[i]);
        }
        faults |= differ((any_t){.chars = shuffle_512(a.chars, b.chars)},
                         (any_t){simde_mm512_shuffle_epi8(a.simde, b.simde)});
        faults |= 2 * differ((any_t){.shorts = pairs_512(a.chars, b.chars)},
                             (any_t){simde_mm512_maddubs_epi16(a.simde, b.simde)});
        faults |= 4 * differ((any_t){.ints = dot_512(sums.ints, a.ints, b.ints)},
                             (any_t){simde_mm512_dpbusd_epi32(sums.simde, a.simde, b.simde)});
        faults |= 8 * differ((any_t){.floats = permute_512(a.floats, b.ints)}, picked);
        faults |= 16 * differ((any_t){.floats = convert_512(finite.halves)}, converted);
        faults |=
            32 * differ((any_t){.floats = look_up_512(a.floats, b.ints, sums.floats)},
                        (any_t){simde_mm512_permutex2var_epi32(a.simde, b.simde, sums.simde)});
        faults |= 64 * (top_bits_512(a.chars) != simde_mm512_movepi8_mask(a.simde));
    }
    return faults;
}
