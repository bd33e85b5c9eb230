/* Puts a price on bytes at which the tensors' cheapest options just fit, then spends what is left.
 */
#include "probes/select/size_allocation.h"

#include <math.h>

static double loss_of(const planned_tensor_t *tensor, const size_option_t *option) {
    return tensor->sensitivity * option->error * option->error;
}

static size_t total_bytes(const size_plan_t *plan) {
    size_t bytes = 0;
    for (size_t i = 0; i < plan->count; i++)
        bytes += plan->tensors[i].chosen.bytes;
    return bytes;
}

static double total_loss(const size_plan_t *plan) {
    double loss = 0;
    for (size_t i = 0; i < plan->count; i++)
        loss += loss_of(&plan->tensors[i], &plan->tensors[i].chosen);
    return loss;
}

/* Each tensor takes the option whose loss and price come to least, unless it has that `rung`. An
 * infinite price leaves only the size to count. Returns the total size. */
static size_t choose_at_price(size_plan_t *plan, double price_per_byte, size_t rung) {
    for (planned_tensor_t *tensor = plan->tensors; tensor < plan->tensors + plan->count; tensor++) {
        double least = INFINITY;
        for (const size_option_t *option = tensor->options;
             option < tensor->options + tensor->option_count; option++) {
            double cost = (double)option->bytes + loss_of(tensor, option) / price_per_byte;
            cost = rung != NOT_A_RUNG && option->rung == rung ? 0 : cost;
            if (cost < least || option == tensor->options) {
                least = cost;
                tensor->chosen = *option;
            }
        }
    }
    return total_bytes(plan);
}

size_t choose_smallest_options(size_plan_t *plan) {
    return choose_at_price(plan, INFINITY, NOT_A_RUNG);
}

static double lowest_price_that_fits(size_plan_t *plan) {
    double low = 0x1p-100, high = 0x1p100;
    for (int step = 0; step < 48; step++) {
        const double price = sqrt(low * high);
        *(choose_at_price(plan, price, NOT_A_RUNG) <= plan->max_bytes ? &high : &low) = price;
    }
    return choose_at_price(plan, high, NOT_A_RUNG) <= plan->max_bytes ? high : INFINITY;
}

typedef struct {
    planned_tensor_t *tensor;
    const size_option_t *option;
    double gain_per_byte;
} upgrade_t;

static int compare_upgrades(const void *left, const void *right) {
    const upgrade_t *a = left, *b = right;
    if (a->gain_per_byte != b->gain_per_byte)
        return a->gain_per_byte > b->gain_per_byte ? -1 : 1;
    return a->tensor < b->tensor ? -1 : 1;
}

static upgrade_t best_upgrade(planned_tensor_t *tensor, size_t spare_bytes) {
    upgrade_t best = {.tensor = tensor};
    for (const size_option_t *option = tensor->options;
         option < tensor->options + tensor->option_count; option++) {
        const double extra = fmax((double)option->bytes - (double)tensor->chosen.bytes, 1);
        const double gain = (loss_of(tensor, &tensor->chosen) - loss_of(tensor, option)) / extra;
        if (option->bytes <= tensor->chosen.bytes + spare_bytes && gain > best.gain_per_byte)
            best = (upgrade_t){tensor, option, gain};
    }
    return best;
}

/* The last crumbs would gain little, and a format that only they pay for needs its own kernels. */
static bool is_worth_spending(const size_plan_t *plan, size_t spare_bytes, double min_share) {
    return (double)spare_bytes > min_share * (double)plan->max_bytes;
}

/* `upgrades` has room for one for each tensor. */
static void spend_on_upgrades(size_plan_t *plan, upgrade_t *upgrades) {
    static const double min_share = 0.003;
    size_t spare_bytes = plan->max_bytes - total_bytes(plan);
    do {
        for (size_t i = 0; i < plan->count; i++)
            upgrades[i] = best_upgrade(&plan->tensors[i], spare_bytes);
        qsort(upgrades, plan->count, sizeof *upgrades, compare_upgrades);
        for (const upgrade_t *next = upgrades; next < upgrades + plan->count && next->option;
             next++)
            if (is_worth_spending(plan, spare_bytes, min_share) &&
                next->option->bytes <= next->tensor->chosen.bytes + spare_bytes) {
                spare_bytes = spare_bytes + next->tensor->chosen.bytes - next->option->bytes;
                next->tensor->chosen = *next->option;
            }
    } while (upgrades->option && is_worth_spending(plan, spare_bytes, min_share));
}

/* Past half of the columns, f16 throughout would be simpler and as small. */
static void add_outlier_columns(const size_plan_t *plan, planned_tensor_t *tensor,
                                size_t spare_bytes) {
    const size_t max_bytes = tensor->chosen.bytes + spare_bytes;
    format_t storage = tensor->chosen.storage;
    storage.structure = STRUCTURE_OUTLIERS;
    for (size_t low = storage.inner_dim, high = tensor->cols / 2; low < high;) {
        storage.inner_dim = (low + high + 1) / 2;
        const size_t bytes = size_plan_bytes(plan, tensor, &storage);
        if (bytes > max_bytes) {
            high = storage.inner_dim - 1;
            continue;
        }
        low = storage.inner_dim;
        tensor->chosen.storage = storage;
        tensor->chosen.bytes = bytes;
    }
}

/* With only a few tensors, the next format of each may be too large. Outlier columns come in much
 * finer steps, and go where a weight's error costs most. */
static void spend_on_outliers(size_plan_t *plan, upgrade_t *upgrades) {
    static const double min_share = 0.01;
    for (size_t i = 0; i < plan->count; i++) {
        planned_tensor_t *tensor = &plan->tensors[i];
        const double weights = (double)tensor->rows * (double)tensor->cols;
        upgrades[i] = (upgrade_t){tensor, NULL, loss_of(tensor, &tensor->chosen) / weights};
    }
    qsort(upgrades, plan->count, sizeof *upgrades, compare_upgrades);
    size_t spare_bytes = plan->max_bytes - total_bytes(plan);
    for (size_t i = 0; i < plan->count && upgrades[i].gain_per_byte > 0 &&
                       is_worth_spending(plan, spare_bytes, min_share);
         i++) {
        planned_tensor_t *tensor = upgrades[i].tensor;
        const size_t bytes = tensor->chosen.bytes;
        if (tensor->chosen.takes_more_outliers)
            add_outlier_columns(plan, tensor, spare_bytes);
        spare_bytes -= tensor->chosen.bytes - bytes;
    }
}

/* Infinite if it does not fit. */
static double loss_from_start(size_plan_t *plan, double price, size_t rung, upgrade_t *upgrades) {
    if (choose_at_price(plan, price, rung) > plan->max_bytes)
        return INFINITY;
    spend_on_upgrades(plan, upgrades);
    return total_loss(plan);
}

static size_t rung_count(const size_plan_t *plan) {
    size_t count = 0;
    for (size_t i = 0; i < plan->count; i++)
        for (size_t j = 0; j < plan->tensors[i].option_count; j++)
            if (plan->tensors[i].options[j].rung != NOT_A_RUNG)
                count = max_size(count, plan->tensors[i].options[j].rung + 1);
    return count;
}

status_t choose_best_options(size_plan_t *plan) {
    AUTO_FREE upgrade_t *upgrades = NULL;
    TRY(ALLOCATE(upgrades, plan->count + 1));
    const double price = lowest_price_that_fits(plan);
    size_t best_rung = NOT_A_RUNG;
    double least = loss_from_start(plan, price, best_rung, upgrades);
    for (size_t rung = rung_count(plan); rung-- > 0;) {
        const double loss = loss_from_start(plan, price, rung, upgrades);
        if (loss < least) {
            least = loss;
            best_rung = rung;
        }
    }
    loss_from_start(plan, price, best_rung, upgrades);
    spend_on_outliers(plan, upgrades);
    return OK;
}
