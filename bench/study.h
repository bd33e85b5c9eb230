/* A study is one question that the benchmark answers. This is what they all share. */
#ifndef BENCH_STUDY_H
#define BENCH_STUDY_H

#include "bench/implementation.h"
#include "cli/option_values.h"

enum { MAX_SHAPES = 16, MAX_WEIGHT_KINDS = 12, MAX_PEER_TYPES = 4 };

typedef struct {
    size_t n, k;
} weight_shape_t;

typedef struct {
    size_t count;
    weight_shape_t items[MAX_SHAPES];
} weight_shapes_t;

/* Shapes from real models, at which the speed goals apply. The first is 4096 x 4096. */
extern const weight_shapes_t default_shapes;

/* A list that was not given is empty, and `repetitions` is then 0: each study has its own defaults.
 */
typedef struct {
    weight_shapes_t shapes;
    batch_list_t batches, untuned_batches, threads;
    text_list_t formats; /* globs */
    text_list_t targets;
    size_t device, repetitions;
    effort_t effort;
    const char *folder;          /* for weights, bundles and results */
    const char *other_generator; /* may be NULL */
    bool only_tunes, resumes;
} study_options_t;

/* One of our formats, the synthetic weights that suit it, and its nearest peers. A format that is
 * named as a ggml type, such as q4_k, is quantized by ggml and imported. */
typedef struct {
    const char *format, *activations; /* the second is NULL for the default */
    const char *kind;
    enum { ON_BOTH, CPU_ONLY, VULKAN_ONLY } targets;
    bool has_speed_goal; /* see TARGETS in report.py */
    const char *ggml_type;
    /* Where a library has several types, the fastest counts. */
    const char *ik_types[MAX_PEER_TYPES], *onnx_types[MAX_PEER_TYPES];
    const char *onednn_type; /* with bf16, the other libraries' bf16 types are peers too */
    const char *dense;       /* for low rank: our format that its factors have */
} bench_case_t;

/* Those that share peers are neighbours. Ends with one that has no format. */
extern const bench_case_t bench_cases[];

/* A study of the CPU whose results are saved for bench/report.py. */
typedef struct {
    const char *name;
    const bench_case_t *cases;
    const weight_shapes_t *shapes;
    batch_list_t batches, threads;
    /* Without peers, each case takes only one of the shapes, in turn, unless --shape is given. */
    enum { AGAINST_PEERS, AGAINST_LIMITS, AGAINST_OTHER_KERNELS } against;
} cpu_study_t;

extern const cpu_study_t peers_study, formats_study, builtin_study;

/* Whether the format is named as one of ggml's quantized types. */
bool is_imported(const char *format);

/* The file that the generator reads: the synthetic weights themselves, or their GGUF file. */
status_t input_path(const char *weights_path, const char *format, path_t *out);

/* As results name it: the format, and any activations. */
short_name_t case_name(const char *format, const char *activations);

/* Whether the case runs on that target, and its format matches --format or none was given. */
bool case_is_selected(const study_options_t *options, const bench_case_t *bench_case, bool on_gpu);

typedef struct {
    const char *kind;
    matrix_t values;
    path_t file; /* bundles, and the GGUF files of imported formats, are written beside it */
} synthetic_weights_t;

/* The weights of one shape. Give the first two members, and leave the rest zero. */
typedef struct {
    const char *folder;
    weight_shape_t shape;
    size_t count;
    synthetic_weights_t items[MAX_WEIGHT_KINDS];
} synthetic_set_t;

/* Makes each kind once. The weights last until the set is freed. UNAVAILABLE if the case is
 * imported, and ggml cannot quantize it. */
status_t synthetic_set_get(synthetic_set_t *weight_set, const bench_case_t *bench_case,
                           const synthetic_weights_t **out);
void synthetic_set_free(synthetic_set_t *weight_set);

/* For open_opscope_cpu(). It borrows from its arguments. */
opscope_request_t cpu_request(const study_options_t *options, const bench_case_t *bench_case,
                              const synthetic_weights_t *weights, const batch_list_t *batches,
                              size_t threads);

/* The studies, each of which has a row in main.c. */
status_t study_peers(const study_options_t *options);
status_t study_threads(const study_options_t *options);
status_t study_batches(const study_options_t *options);
status_t study_ragged(const study_options_t *options);
status_t study_search(const study_options_t *options);
status_t study_formats(const study_options_t *options);
status_t study_builtin(const study_options_t *options);

#endif
