/* Orders tensors, shares out time, and predicts what is left. */
#include "pipeline/schedule.h"

#include <math.h>

#include "base/clock.h"
#include "pipeline/embeddings.h"
#include "pipeline/string_map.h"
#include "runtime/cpu.h"

/* However short of time, a search tries the cost model's best and the untuned kernel. */
static const double min_trials = 2;
/* A kernel that is 10% slower, on less than this share of the weights, costs the model under 1%. */
static const double low_priority_share = 1.0 / 12;

static double seconds_per_unit(work_rate_t rate) {
    return rate.seconds / rate.units;
}

static int compare_tensors(const void *a, const void *b) {
    const scheduled_tensor_t *left = a, *right = b;
    if (left->is_first_of_class != right->is_first_of_class)
        return left->is_first_of_class ? -1 : 1;
    if (left->is_first_of_class && left->class_weights != right->class_weights)
        return left->class_weights > right->class_weights ? -1 : 1;
    return left->index < right->index ? -1 : 1;
}

typedef struct {
    double *of_class, *of_shape;
} weight_sums_t;

static status_t find_sums(string_map_t *all, const layer_t *layer, size_t override_number,
                          weight_sums_t *out) {
    short_name_t key = shape_name(layer->rows, layer->cols);
    TRY(MAP_ENTRY(all, key.text, out->of_shape));
    name_append(&key, " %zu %s", override_number, layer->origin);
    return MAP_ENTRY(all, key.text, out->of_class);
}

/* Classes of one shape may turn out to share a search, so priority goes by shape. */
static status_t sum_weights(const selection_t *tensors, const size_t *override_numbers,
                            schedule_t *out) {
    SCOPED(string_map_free) string_map_t all = {0};
    AUTO_FREE tensor_role_t *roles = NULL;
    TRY(ALLOCATE(roles, out->count));
    find_tensor_roles(tensors, roles);
    weight_sums_t sums;
    double multiplied_weights = 0;
    for (size_t i = 0; i < out->count; i++) {
        const layer_t *layer = tensors->layers[i];
        const double weights = (double)layer->rows * (double)layer->cols;
        TRY(find_sums(&all, layer, override_numbers[i], &sums));
        out->order[i] = (scheduled_tensor_t){i, weights, .is_first_of_class = *sums.of_class == 0};
        *sums.of_class += weights;
        *sums.of_shape += roles[i] == ROLE_TABLE ? 0 : weights;
        multiplied_weights += roles[i] == ROLE_TABLE ? 0 : weights;
        out->weights_left += weights;
    }
    for (size_t i = 0; i < out->count; i++) {
        TRY(find_sums(&all, tensors->layers[i], override_numbers[i], &sums));
        out->order[i].class_weights = *sums.of_class;
        const bool is_minor = *sums.of_shape < low_priority_share * multiplied_weights;
        out->priorities[i] = *sums.of_shape == 0 ? PRIORITY_NONE
                             : is_minor          ? PRIORITY_LOW
                                                 : PRIORITY_NORMAL;
    }
    return OK;
}

status_t schedule_create(const selection_t *tensors, const size_t *override_numbers,
                         size_t searches_per_tensor, double start, search_limits_t limits,
                         schedule_t *out) {
    *out = (schedule_t){.count = tensors->count,
                        .searches_per_tensor = searches_per_tensor,
                        .start = start,
                        .limits = limits,
                        .per_weight = {0.5, 1 << 24},
                        .per_search = {3, 1},
                        .per_trial = {0.25, 1}};
    TRY(ALLOCATE(out->order, out->count));
    TRY(ALLOCATE(out->work, out->count));
    TRY(ALLOCATE(out->priorities, out->count));
    TRY(sum_weights(tensors, override_numbers, out));
    qsort(out->order, out->count, sizeof *out->order, compare_tensors);
    return OK;
}

void schedule_free(schedule_t *schedule) {
    free(schedule->order);
    free(schedule->work);
    free(schedule->priorities);
    *schedule = (schedule_t){0};
}

void schedule_drop_priorities(schedule_t *schedule) {
    for (size_t i = 0; i < schedule->count; i++)
        schedule->priorities[i] = PRIORITY_NORMAL;
}

search_limits_t schedule_limits(const schedule_t *schedule, size_t tensor) {
    search_limits_t limits = schedule->limits;
    const priority_t priority = schedule->priorities[tensor];
    if (priority == PRIORITY_LOW && limits.effort == EFFORT_NORMAL)
        limits.effort = EFFORT_QUICK;
    if (priority == PRIORITY_NONE && limits.effort != EFFORT_EXHAUSTIVE)
        limits.effort = EFFORT_NONE;
    limits.seconds_per_trial = seconds_per_unit(schedule->per_trial);
    return limits;
}

static void drop_finished_tensors(schedule_t *schedule) {
    size_t kept = 0;
    for (size_t i = 0; i < schedule->count; i++) {
        const scheduled_tensor_t tensor = schedule->order[i];
        if (schedule->work[tensor.index] == WORK_NONE)
            schedule->weights_left -= tensor.weights;
        else
            schedule->order[kept++] = tensor;
    }
    schedule->count = kept;
}

void schedule_begin(schedule_t *schedule) {
    drop_finished_tensors(schedule);
    schedule->tensor_start = clock_seconds();
    for (size_t i = 0; i < schedule->count; i++) {
        scheduled_tensor_t *tensor = &schedule->order[i];
        tensor->expects_searches =
            tensor->is_first_of_class && schedule->work[tensor->index] == WORK_WITH_SEARCHES;
        schedule->follower_weights += tensor->is_first_of_class ? 0 : tensor->weights;
        if (tensor->expects_searches) {
            schedule->class_weights_left += tensor->class_weights;
            schedule->searches_left += (double)schedule->searches_per_tensor;
        }
    }
}

void schedule_end_tensor(schedule_t *schedule) {
    const double weights = schedule_current(schedule)->weights, now = clock_seconds();
    schedule->per_weight.seconds += now - schedule->tensor_start - schedule->tensor_search_seconds;
    schedule->per_weight.units += weights;
    schedule->weights_left -= weights;
    schedule->tensor_start = now;
    schedule->tensor_search_seconds = 0;
    schedule->position++;
}

/* A tensor is quantized before its searches begin. */
static double quantizing_seconds_left(const schedule_t *schedule, bool is_searching) {
    const double done = is_searching ? schedule_current(schedule)->weights : 0;
    return (schedule->weights_left - done) * seconds_per_unit(schedule->per_weight);
}

static double min_search_seconds_left(const schedule_t *schedule) {
    return schedule->searches_left * min_trials * seconds_per_unit(schedule->per_trial);
}

bool schedule_lacks_time_for_feedback(const schedule_t *schedule, size_t n, size_t k) {
    static const double flops_per_core = 3e10;
    /* The rate for each weight is of earlier tensors, and a wide one's factor takes far longer. */
    const double feedback = (double)k * (double)k * ((double)k / 3 + (double)n) /
                            (flops_per_core * opscope_cpu_count());
    const double left =
        feedback + quantizing_seconds_left(schedule, false) + min_search_seconds_left(schedule);
    const double deadline = schedule->limits.deadline;
    return deadline > schedule->start && clock_seconds() + left > deadline;
}

search_limits_t schedule_begin_search(schedule_t *schedule) {
    const scheduled_tensor_t *tensor = schedule_current(schedule);
    schedule->search_start = clock_seconds();
    const double spare = schedule->limits.deadline - schedule->search_start -
                         quantizing_seconds_left(schedule, true) -
                         min_search_seconds_left(schedule);
    /* A later tensor of a class may get another format, and so need a search that was not planned.
     * The first tensors leave time over for that, and its share follows its own weights alone. */
    const double share = tensor->expects_searches
                             ? tensor->class_weights /
                                   (schedule->class_weights_left + schedule->follower_weights / 2)
                             : tensor->weights / schedule->weights_left;
    search_limits_t limits = schedule_limits(schedule, tensor->index);
    limits.deadline =
        schedule->search_start + spare * share / (double)schedule->searches_per_tensor;
    return limits;
}

void schedule_skip_searches(schedule_t *schedule, size_t count) {
    const scheduled_tensor_t *tensor = schedule_current(schedule);
    for (size_t i = 0; tensor->expects_searches && i < count; i++) {
        schedule->class_weights_left -=
            tensor->class_weights / (double)schedule->searches_per_tensor;
        schedule->searches_left--;
    }
}

void schedule_end_search(schedule_t *schedule, size_t trials) {
    schedule_skip_searches(schedule, 1);
    if (!trials)
        return;
    const double seconds = clock_seconds() - schedule->search_start;
    schedule->tensor_search_seconds += seconds;
    schedule->per_search.seconds += seconds;
    schedule->per_search.units++;
    /* A trial's cost follows its tensor's size, so each search halves the weight of earlier ones.
     */
    schedule->per_trial = (work_rate_t){schedule->per_trial.seconds / 2 + seconds,
                                        schedule->per_trial.units / 2 + (double)trials};
}

double schedule_progress(const schedule_t *schedule) {
    const double now = clock_seconds();
    const double quantizing =
        quantizing_seconds_left(schedule, schedule->tensor_search_seconds > 0);
    const double min_left = quantizing + min_search_seconds_left(schedule);
    const double max_left =
        quantizing + schedule->searches_left * seconds_per_unit(schedule->per_search);
    const double left = fmin(max_left, fmax(min_left, schedule->limits.deadline - now));
    return (now - schedule->start) / (now - schedule->start + left);
}
