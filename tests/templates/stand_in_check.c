/* Compares stand_in.h with SIMDe on random bytes. The exit status has a bit for each function
 * that differs, one for all the conversions, and one for all of avx512-bf16. */
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/scalef.h>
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
    simde__m512 simde_all_floats;
    simde__m512bh simde_bf16;
    bytes_512 unsigned_chars;
    words_512 words;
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

/* The bf16 have few bits and one exponent, so that sums are exact in any order. */
static int bf16_and_vbmi_differ(any_t a, any_t b, any_t c) {
    const any_t x = {.words = (a.words & 0x807f) | 0x3f80},
                y = {.words = (b.words & 0x807f) | 0x3f80};
    const any_t sums = {.ints = x.ints << 16};
    const unsigned long long mask = top_bits_512(c.chars);
    const bytes_512 low = a.unsigned_chars, high = c.unsigned_chars, indices = b.unsigned_chars;
    return differ((any_t){.floats = dot_bf16(sums.floats, x.words, y.words)},
                  (any_t){.simde_all_floats = simde_mm512_dpbf16_ps(sums.simde_all_floats,
                                                                    x.simde_bf16, y.simde_bf16)}) ||
           differ((any_t){.unsigned_chars = permute_bytes(low, indices)},
                  (any_t){simde_mm512_permutexvar_epi8(b.simde, a.simde)}) ||
           differ((any_t){.unsigned_chars = permute_two_tables_where(mask, low, high, indices)},
                  (any_t){simde_mm512_mask2_permutex2var_epi8(a.simde, b.simde, mask, c.simde)});
}

/* The floats are from 2^-7 to 2^9. */
static int rounding_and_scaling_differ(any_t a, any_t b) {
    const any_t x = {.ints = (a.ints & (int)0x87ffffff) + (120 << 23)};
    const any_t exponents = {.floats = exponents_512(x.floats)};
    any_t rounded;
    for (int i = 0; i < 2; i++)
        rounded.simde_halves[i] = simde_mm256_cvtps_epi32(x.simde_floats[i]);
    return differ((any_t){.ints = round_512(x.floats)}, rounded) ||
           differ((any_t){.shorts = pack_ints_512(a.ints >> 15, b.ints)},
                  (any_t){simde_mm512_packs_epi32((any_t){.ints = a.ints >> 15}.simde, b.simde)}) ||
           differ(
               (any_t){.chars = pack_shorts_512(a.shorts >> 7, b.shorts)},
               (any_t){simde_mm512_packs_epi16((any_t){.shorts = a.shorts >> 7}.simde, b.simde)}) ||
           differ((any_t){.floats = scale_512(x.floats, exponents.floats)},
                  (any_t){.simde_all_floats = simde_mm512_scalef_ps(x.simde_all_floats,
                                                                    exponents.simde_all_floats)}) ||
           differ((any_t){.floats = scale_512((floats_512){0} + 1, exponents.floats)},
                  (any_t){.ints = x.ints & 0x7f800000});
}

int main(void) {
    int faults = 0;
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        any_t a, b, converted;
        for (int i = 0; i < 128; i++)
            (i < 64 ? a.bytes : b.bytes)[i % 64] = (seed = seed * 1664525 + 1013904223) >> 24;
        const any_t sums = {.ints = a.ints >> 2}, finite = {.shorts = a.shorts & ~0x400};
        for (int i = 0; i < 2; i++)
            converted.simde_floats[i] = simde_mm256_cvtph_ps(finite.simde_quarters[i]);
        faults |= differ((any_t){.chars = shuffle_512(a.chars, b.chars)},
                         (any_t){simde_mm512_shuffle_epi8(a.simde, b.simde)});
        faults |= 2 * differ((any_t){.shorts = pairs_512(a.chars, b.chars)},
                             (any_t){simde_mm512_maddubs_epi16(a.simde, b.simde)});
        faults |= 4 * differ((any_t){.ints = dot_512(sums.ints, a.ints, b.ints)},
                             (any_t){simde_mm512_dpbusd_epi32(sums.simde, a.simde, b.simde)});
        const any_t narrow = {.shorts = a.shorts >> 2};
        faults |= 8 * differ((any_t){.ints = dot_shorts_512(sums.ints, narrow.ints, b.ints)},
                             (any_t){simde_mm512_dpwssd_epi32(sums.simde, narrow.simde, b.simde)});
        faults |= 16 * (differ((any_t){.floats = convert_512(finite.halves)}, converted) ||
                        rounding_and_scaling_differ(a, b));
        faults |=
            32 * differ((any_t){.floats = look_up_512(a.floats, b.ints, sums.floats)},
                        (any_t){simde_mm512_permutex2var_epi32(a.simde, b.simde, sums.simde)});
        faults |= 64 * (top_bits_512(a.chars) != simde_mm512_movepi8_mask(a.simde));
        faults |= 128 * bf16_and_vbmi_differ(a, b, sums);
    }
    return faults;
}
