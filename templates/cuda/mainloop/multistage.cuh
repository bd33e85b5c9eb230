/* Streams a team's slabs of W and X into a ring of STAGES stages in shared memory.
 *
 *     stage:  X, as [term][token][16-byte piece]  |  a slab of each tile  |  X's scales, by token
 *
 * Piece p of token i is stored at place p ^ (i % 8). A matrix that ldmatrix reads is one piece of
 * eight tokens, which then lie in eight different sets of banks. Whatever is out of range arrives
 * as zeros, so nothing after the copies has an edge case. */

constexpr int TEAM_THREADS = BLOCK_THREADS / TEAMS;
constexpr int TOKEN_BYTES = SLAB_COLS * size_of(INPUT_TYPE);
constexpr int TERM_BYTES = BLOCK_TOKENS * TOKEN_BYTES;
constexpr int TOKEN_SCALE_BYTES = X_BLOCK_K ? SLAB_COLS / 32 * sizeof(float) : 0;

constexpr int SLABS_AT = INPUT_TERMS * TERM_BYTES;
constexpr int INPUT_SCALES_AT = SLABS_AT + BLOCK_TILES * SLAB_BYTES;
constexpr int STAGE_BYTES = round_up(INPUT_SCALES_AT + BLOCK_TOKENS * TOKEN_SCALE_BYTES, 128);
constexpr int RING_BYTES = STAGES * STAGE_BYTES;
static_assert(TABLE_BYTES + TEAMS * RING_BYTES <= SHARED_BYTES, "no room for the stages");

/* A copy's address can add only a small constant to a register, so a thread's pieces lie close
 * together: each warp copies one run of the weights, and eight lanes go along a token. */
constexpr int RUN_BYTES = BLOCK_TILES * SLAB_BYTES / (TEAM_THREADS / 32);
constexpr int TOKENS_AT_ONCE = TEAM_THREADS / 8;

INLINE int team_of_thread() {
    return TEAMS > 1 ? threadIdx.x / TEAM_THREADS : 0;
}

INLINE u32 place_in_team() {
    return TEAMS > 1 ? threadIdx.x % TEAM_THREADS : threadIdx.x;
}

INLINE void team_barrier() {
    if (TEAM_THREADS == 32)
        __syncwarp();
    else
        __syncthreads();
}

INLINE u32 ring_of_team() {
    return shared_address(TABLE_BYTES + team_of_thread() * RING_BYTES);
}

INLINE u32 swizzled(u32 token, u32 piece) {
    return token * TOKEN_BYTES + (piece ^ token % 8) * 16;
}

INLINE int first_weight_byte() {
    return place_in_team() / 32 * RUN_BYTES + 16 * lane();
}

/* One thread's part in the copies. */
struct Stream {
    const u8 *weights, *input, *scales; /* its first pieces of the next slab */
    u32 weights_to, input_to[2];        /* and their places in stage 0; the second is 4 tokens on */
    u32 place;                          /* in its team */
    int ragged_from;                    /* the first round with anything out of range */
};

INLINE i64 token_stride(const Launch &launch) {
    return launch.input_stride * size_of(INPUT_TYPE);
}

INLINE Stream open_stream(const Launch &launch, const Task &task) {
    const int tiles = tile_count(launch), slab = task.first_slab + team_of_thread();
    const u32 token = place_in_team() / 8, piece = place_in_team() % 8;
    const u8 *first_token = launch.input + task.first_token * token_stride(launch);
    const bool is_whole = task.first_tile + BLOCK_TILES <= tiles && task.tokens == BLOCK_TOKENS;
    const u32 whole_slabs = min(task.end_slab, launch.cols / SLAB_COLS) - task.first_slab;
    return {launch.weights + ((i64)slab * tiles + task.first_tile) * SLAB_BYTES +
                first_weight_byte(),
            first_token + token * token_stride(launch) + (i64)slab * TOKEN_BYTES + 16 * piece,
            first_token + place_in_team() * token_stride(launch) + input_scales_at(launch) +
                slab * TOKEN_SCALE_BYTES,
            kept(ring_of_team() + SLABS_AT + first_weight_byte()),
            {kept(ring_of_team() + swizzled(token, piece)),
             kept(ring_of_team() + swizzled(token + 4, piece))},
            kept(place_in_team()),
            is_whole ? (int)(whole_slabs / TEAMS) : 0};
}

/* What exists of a slab, counted from the start of the block's share. */
struct Extent {
    int weight_bytes, tokens, cols;
};

template <bool is_ragged>
INLINE void copy_weights(const Stream &stream, int stage, const Extent &extent) {
    UNROLL
    for (int at = 0; at < RUN_BYTES; at += 512)
        if (at + 512 <= RUN_BYTES || (int)(stream.place % 32) < (RUN_BYTES - at) / 16)
            copy_async<16, is_ragged>(stream.weights_to + stage + at, stream.weights + at,
                                      first_weight_byte() + at < extent.weight_bytes);
}

template <bool is_ragged>
INLINE void copy_input(const Launch &launch, const Stream &stream, int stage,
                       const Extent &extent) {
    const int first_token = stream.place / 8, first_byte = place_in_team() % 8 * 16;
    if (TOKENS_AT_ONCE > BLOCK_TOKENS && first_token >= BLOCK_TOKENS)
        return;
    UNROLL
    for (int i = 0; i < INPUT_TERMS * divide_up(BLOCK_TOKENS, TOKENS_AT_ONCE); i++) {
        const int term = i % INPUT_TERMS, token = i / INPUT_TERMS * TOKENS_AT_ONCE;
        const u32 to = stream.input_to[token / 4 % 2] + stage + term * TERM_BYTES +
                       token / 8 * 8 * TOKEN_BYTES;
        const u8 *from = stream.input + token * token_stride(launch) +
                         (i64)term * padded_cols(launch) * size_of(INPUT_TYPE);
        UNROLL
        for (int at = 0; at < TOKEN_BYTES; at += 128)
            copy_async<16, is_ragged>(to + at, from + at,
                                      first_token + token < extent.tokens &&
                                          (first_byte + at) / size_of(INPUT_TYPE) < extent.cols);
    }
}

template <bool is_ragged>
INLINE void copy_scales(const Launch &launch, const Stream &stream, int stage,
                        const Extent &extent) {
    UNROLL
    for (int first = 0; X_BLOCK_K && first < BLOCK_TOKENS; first += TEAM_THREADS) {
        const int token = first + stream.place;
        if (TEAM_THREADS <= BLOCK_TOKENS || token < BLOCK_TOKENS)
            copy_async<TOKEN_SCALE_BYTES, is_ragged>(
                ring_of_team() + stage + INPUT_SCALES_AT + token * TOKEN_SCALE_BYTES,
                stream.scales + first * token_stride(launch), token < extent.tokens);
    }
}

template <bool is_ragged>
INLINE void copy_slab(const Launch &launch, const Stream &stream, int stage, const Extent &extent) {
    copy_weights<is_ragged>(stream, stage, extent);
    copy_input<is_ragged>(launch, stream, stage, extent);
    copy_scales<is_ragged>(launch, stream, stage, extent);
}

/* In a round, each team takes one slab. */
INLINE int round_count(const Task &task) {
    return divide_up(task.end_slab - task.first_slab, TEAMS);
}

/* Starts a round's copies, as one commit, into the stage that begins at byte `stage` of the ring.
 * Rounds come in order, and those past the last copy nothing. */
INLINE void fetch(const Launch &launch, const Task &task, Stream &stream, int round, int stage) {
    if (round < stream.ragged_from) {
        copy_slab<false>(launch, stream, stage, {});
    } else if (round < round_count(task)) {
        const int slab = task.first_slab + round * TEAMS + team_of_thread();
        const int tiles = min(tile_count(launch) - task.first_tile, BLOCK_TILES);
        const Extent extent = {tiles * SLAB_BYTES, task.tokens, launch.cols - slab * SLAB_COLS};
        copy_slab<true>(launch, stream, stage, slab < task.end_slab ? extent : Extent{});
    }
    commit_copies();
    stream.weights += (i64)tile_count(launch) * (TEAMS * SLAB_BYTES);
    stream.input += TEAMS * TOKEN_BYTES;
    stream.scales += TEAMS * TOKEN_SCALE_BYTES;
}
