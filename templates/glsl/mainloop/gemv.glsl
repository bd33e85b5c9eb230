/* MULTIPLY for a few tokens, where time is that of reading the weights. They go from memory to
 * registers and are used once. A thread has one band, and a slice of K: every SLICES-th block.
 * Neighbouring threads read neighbouring bands, then the next block. */

const uint SLICES = gl_WorkGroupSize.x / TILE_BANDS;

/* A team is the threads whose sums are added without shared memory. Its first slice holds them. */
#if USES_SHUFFLES
const uint TEAM_THREADS = SUBGROUP_SIZE > TILE_BANDS ? SUBGROUP_SIZE : TILE_BANDS;

/* Subgroups are full, but nothing says which local indices each has. */
uint thread_index() {
    return gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID;
}

vec4 team_sum(vec4 sums) {
    UNROLL
    for (uint distance = TILE_BANDS; distance < TEAM_THREADS; distance *= 2)
        sums += subgroupShuffleXor(sums, distance);
    return sums;
}
#else
const uint TEAM_THREADS = TILE_BANDS;

uint thread_index() {
    return gl_LocalInvocationID.x;
}

vec4 team_sum(vec4 sums) {
    return sums;
}
#endif

const uint TEAMS = gl_WorkGroupSize.x / TEAM_THREADS;
shared vec4 team_sums[TEAMS][TILE_TOKENS * TILE_BANDS];

vec4 sums[TILE_TOKENS];

uint first_token() {
    return gl_WorkGroupID.y * TILE_TOKENS;
}

void multiply_span(Block block, uint first_square, uint col, Scaling scaling) {
    Partial partials[TILE_TOKENS];
    UNROLL
    for (uint token = 0; token < TILE_TOKENS; token++)
        partials[token] = begin_span(sums[token]);
    UNROLL
    for (uint i = 0; i < SPAN_SQUARES; i++) {
        const Square weights = decode_square(block, first_square + i, scaling);
        UNROLL
        for (uint token = 0; token < TILE_TOKENS; token++)
            multiply_add(partials[token], weights, load_inputs(first_token() + token, col / 4 + i));
    }
    UNROLL
    for (uint token = 0; token < TILE_TOKENS; token++)
        sums[token] = end_span(sums[token], partials[token], scaling,
                               load_input_scale(first_token() + token, col));
}

void multiply_slice(Band band, uint slice) {
    Scaling scaling = load_scaling(band, 0);
    const uvec2 range = block_range();
    for (uint number = range.x + slice; number < range.y; number += SLICES) {
        const Block block = open_block(band, number);
        UNROLL
        for (uint square = 0; square < BLOCK_SQUARES; square += SPAN_SQUARES) {
            const uint col = number * BLOCK_COLS + 4 * square;
            if (GROUP_COLS != 0)
                scaling = load_scaling(band, col);
            multiply_span(block, square, col, scaling);
        }
    }
}

/* Teams are added in their order, so the result never depends on timing. */
void store_sums(uint thread) {
    UNROLL
    for (uint token = 0; token < TILE_TOKENS; token++) {
        const vec4 of_team = team_sum(sums[token]);
        if (thread % TEAM_THREADS < TILE_BANDS)
            team_sums[thread / TEAM_THREADS][token * TILE_BANDS + thread % TILE_BANDS] = of_team;
    }
    barrier();
    ROLLED
    for (uint i = thread; i < TILE_TOKENS * TILE_BANDS; i += gl_WorkGroupSize.x) {
        vec4 total = team_sums[0][i];
        for (uint team = 1; team < TEAMS; team++)
            total += team_sums[team][i];
        store_band(first_token() + i / TILE_BANDS, first_row() + 4 * (i % TILE_BANDS), total);
    }
}

void main() {
    fill_table();
    const uint thread = thread_index();
    UNROLL
    for (uint token = 0; token < TILE_TOKENS; token++)
        sums[token] = vec4(0);
    /* With one slice the compiler sees that all threads read the same X, and loads it once. */
    multiply_slice(band_at(thread % TILE_BANDS), SLICES == 1 ? 0 : thread / TILE_BANDS);
    store_sums(thread);
}
