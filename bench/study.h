/* A study is one question that the benchmark answers. This is what they all share. */
#ifndef BENCH_STUDY_H
#define BENCH_STUDY_H

#include "bench/side.h"
#include "cli/values.h"

enum { MOST_SHAPES = 16, MOST_KINDS = 12, MOST_TYPES = 2 };

typedef struct {
    size_t rows, cols; /* N and K */
} dimensions;

typedef struct {
    size_t count;
    dimensions items[MOST_SHAPES];
} shape_list;

/* Those of real models, on which the targets are judged. The first is 4096 x 4096. */
extern const shape_list usual_shapes;

/* A list that was not given is empty, and `rounds` is then 0: each study has its own defaults. */
typedef struct {
    shape_list shapes;
    batch_list batches, threads;
    text_list formats; /* globs */
    text_list targets;
    size_t device, rounds;
    effort effort;
    const char *folder; /* for weights, bundles and results */
} study_options;

/* One of our formats, the synthetic weights that suit it, and its nearest peers. */
typedef struct {
    const char *format, *activations; /* the second is NULL for the default */
    const char *kind;
    enum { ON_BOTH, CPU_ONLY, VULKAN_ONLY } where;
    bool is_main; /* it has a target to meet */
    const char *ggml_type;
    /* Of a library's types, the faster counts. */
    const char *ik_types[MOST_TYPES], *onnx_types[MOST_TYPES];
    const char *onednn_type;
    const char *dense; /* for low rank: our format that its factors have */
} pairing;

/* Those that share peers are neighbours. Ends with one that has no format. */
extern const pairing pairings[];

/* Whether the pairing runs there, and its format matches --format or none was given. */
bool is_wanted(const study_options *options, const pairing *subject, bool on_gpu);

typedef struct {
    const char *kind;
    matrix values;
    path file; /* bundles are written beside it */
} sample_weights;

/* The weights of one shape. Give the first two members, and leave the rest zero. */
typedef struct {
    const char *folder;
    dimensions shape;
    size_t count;
    sample_weights items[MOST_KINDS];
} weight_shelf;

/* Makes each kind once. The weights last until the shelf is freed. */
status shelf_take(weight_shelf *shelf, const char *kind, const sample_weights **out);
void shelf_free(weight_shelf *shelf);

/* For open_ours(). It borrows from its arguments. */
our_request cpu_request(const study_options *options, const pairing *subject,
                        const sample_weights *weights, const batch_list *batches, size_t threads);

/* The studies, each of which has a row in main.c. */
status study_peers(const study_options *options);
status study_threads(const study_options *options);
status study_batches(const study_options *options);
status study_ragged(const study_options *options);
status study_search(const study_options *options);

#endif
