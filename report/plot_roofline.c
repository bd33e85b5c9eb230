/* The roofline plot: each kernel's GOP/s against its arithmetic intensity, under the device's
 * limits. */
#include <math.h>
#include <string.h>

#include "report/plot.h"
#include "report/sections.h"
#include "report/totals.h"
#include "tuner/timing/timing.h"

/* One target's kernels. */
typedef struct {
    const report_view_t *view;
    const char *target;
    const json_t *limits; /* NULL if it has no roof */
    size_t max_points;    /* to plot */
} roofline_t;

static const char *const peak_names[] = {"float", "int8", "bf16"};

static double peak_of(const roofline_t *roofline, const char *name) {
    return json_number_of(json_object_get(roofline->limits, name), "gops");
}

/* Few CPUs have the last. */
static size_t peak_count(const roofline_t *roofline) {
    return peak_of(roofline, "bf16") > 0 ? COUNT_OF(peak_names) : COUNT_OF(peak_names) - 1;
}

static bool has_int8_activations(const json_t *kernel) {
    return strncmp(json_text_of(kernel, "activations"), "int8", strlen("int8")) == 0;
}

static double intensity_of(const json_t *kernel) {
    return json_number_of(kernel, "gops") / json_number_of(kernel, "gbps");
}

static double memory_roof(const roofline_t *roofline, const json_t *kernel) {
    return json_number_of(roofline->limits, "gbps") * intensity_of(kernel);
}

static double arithmetic_roof(const roofline_t *roofline, const json_t *kernel) {
    if (json_has_text(kernel, "activations", "int16"))
        return peak_of(roofline, "int8") / 2;
    if (json_has_text(kernel, "activations", "bf16") && peak_of(roofline, "bf16") > 0)
        return peak_of(roofline, "bf16");
    return peak_of(roofline, peak_names[has_int8_activations(kernel)]);
}

/* NaN if there is no roof. */
static double fraction_of_roof(const roofline_t *roofline, const json_t *kernel) {
    return json_number_of(kernel, "gops") /
           fmin(memory_roof(roofline, kernel), arithmetic_roof(roofline, kernel));
}

/* The kernel to plot after `after`, or NULL at the end. Start with NULL. */
static const kernel_group_t *next_point(const roofline_t *roofline, const kernel_group_t *after) {
    const report_view_t *view = roofline->view;
    for (size_t i = after ? (size_t)(after - view->kernel_groups) + 1 : 0;
         i < view->kernel_group_count; i++) {
        const json_t *kernel = view->kernel_groups[i].kernel;
        if (json_has_text(kernel, "target", roofline->target) && was_timed(kernel) &&
            !ran_on_software_driver(kernel) && intensity_of(kernel) > 0)
            return &view->kernel_groups[i];
    }
    return NULL;
}

static void include_in_axes(const roofline_t *roofline, plot_t *plot) {
    for (const kernel_group_t *group = NULL; (group = next_point(roofline, group));) {
        axis_include(&plot->x, intensity_of(group->kernel));
        axis_include(&plot->y, json_number_of(group->kernel, "gops"));
    }
    const double bandwidth = json_number_of(roofline->limits, "gbps");
    for (size_t i = 0; i < peak_count(roofline); i++) {
        const double peak = peak_of(roofline, peak_names[i]);
        axis_include(&plot->x, peak / bandwidth / 2); /* some of the slope, and some of the flat */
        axis_include(&plot->x, peak / bandwidth * 8);
        axis_include(&plot->y, 1.2 * peak); /* and its caption */
    }
    axis_include(&plot->y, bandwidth * plot->x.min);
}

static void draw_roofs(const roofline_t *roofline, plot_t *plot) {
    const double bandwidth = json_number_of(roofline->limits, "gbps");
    const double highest = fmax(peak_of(roofline, "float"), peak_of(roofline, "int8"));
    if (!(bandwidth > 0 && highest > 0))
        return;
    const plot_point_t ridge = plot_point(plot, highest / bandwidth, highest);
    const plot_point_t low = plot_point(plot, plot->x.min, bandwidth * plot->x.min);
    const double slope = (low.y - ridge.y) / (ridge.x - low.x);
    const double reach = fmin(ridge.x, (100 - ridge.y) / slope); /* to the frame */
    plot_line(plot, (plot_point_t){ridge.x - reach, ridge.y + reach * slope}, ridge, "roof memory");
    for (size_t i = 0; i < peak_count(roofline); i++) {
        const double peak = peak_of(roofline, peak_names[i]);
        const plot_point_t start = plot_point(plot, peak / bandwidth, peak), end = {100, start.y};
        short_name_t caption = {0};
        name_append(&caption, "%s peak, %.0f", peak_names[i], peak);
        plot_line(plot, start, end, i == 1 ? "roof int8" : "roof float");
        plot_caption(plot, end, caption.text);
    }
}

static void draw(const roofline_t *roofline, document_t *page) {
    plot_t plot = {page->out,
                   .x = {"Arithmetic intensity: operations per byte of weights", .base = 2},
                   .y = {"GOP/s", .base = 2}};
    include_in_axes(roofline, &plot);
    plot_begin(&plot, "roofline", "Speed against arithmetic intensity");
    draw_roofs(roofline, &plot);
    series_t batches = {0};
    bool has_floats = false;
    size_t count = 0;
    for (const kernel_group_t *group = NULL;
         (group = next_point(roofline, group)) && count < roofline->max_points; count++) {
        const json_t *kernel = group->kernel;
        const double speed = json_number_of(kernel, "gops"),
                     fraction = fraction_of_roof(roofline, kernel);
        short_name_t batch = {0}, roof_note = {0};
        name_append(&batch, "M = %.0f", json_number_of(kernel, "batch"));
        if (!isnan(fraction))
            name_append(&roof_note, ", %.0f%% of its roof", 100 * fraction);
        has_floats |= !has_int8_activations(kernel);
        plot_mark(&plot, plot_point(&plot, intensity_of(kernel), speed),
                  series_marker(&batches, batch.text, !has_int8_activations(kernel)),
                  "%s %s, %s, %s: %.1f GOP/s%s (%zu tensor%s)", shape_text(group->tensor).text,
                  json_text_of(group->tensor, "format"), json_text_of(kernel, "arch"), batch.text,
                  speed, roof_note.text, group->tensor_count, plural(group->tensor_count));
    }
    plot_begin_legend(&plot);
    plot_series_legend(&plot, &batches);
    if (has_floats)
        plot_legend_entry(&plot, (marker_t){CIRCLE, "others hollow"}, "hollow: float activations");
    plot_end(&plot);
}

typedef enum {
    BELOW_ROOF,
    WARM_WEIGHTS,
    SKIPPED_PRODUCTS,
    TIMING_DRIFT,
    REASON_COUNT
} above_roof_reason_t;

static const struct {
    const char *name, *reason;
} above_roof_reasons[REASON_COUNT] = {
    {"", ""},
    {"warm weights", "a large batch is timed with its weights in the cache, which is faster than "
                     "the memory that the slope stands for"},
    {"skips products", "GOP/s counts the dense product, of which a sparse or low-rank format does "
                       "only a part"},
    {"timing drift", "the kernel and the roof were timed at different moments, and a busy or "
                     "shared machine's speed drifts"}};

/* The likeliest reason, for a kernel that is above its roof. */
static above_roof_reason_t above_roof_reason(const roofline_t *roofline,
                                             const kernel_group_t *group) {
    const char *format = json_text_of(group->tensor, "format");
    if (!(fraction_of_roof(roofline, group->kernel) > 1))
        return BELOW_ROOF;
    if (json_number_of(group->kernel, "gops") > arithmetic_roof(roofline, group->kernel))
        return strstr(format, "sparse") || strstr(format, "lowrank") ? SKIPPED_PRODUCTS
                                                                     : TIMING_DRIFT;
    return json_number_of(group->kernel, "batch") > (double)MAX_COLD_BATCH ? WARM_WEIGHTS
                                                                           : TIMING_DRIFT;
}

static void list_points(const roofline_t *roofline, document_t *page) {
    size_t count = 0, reason_counts[REASON_COUNT] = {0};
    for (const kernel_group_t *group = NULL; (group = next_point(roofline, group)); count++)
        reason_counts[above_roof_reason(roofline, group)]++;
    for (size_t i = BELOW_ROOF + 1; i < REASON_COUNT; i++)
        if (reason_counts[i])
            document_paragraph(page, "%zu above the roof (%s): %s.", reason_counts[i],
                               above_roof_reasons[i].name, above_roof_reasons[i].reason);
    if (count > roofline->max_points)
        document_paragraph(page, "Only the first %zu of %zu are plotted.", roofline->max_points,
                           count);
    fold_begin(page, "The points (%zu)", count);
    table_begin(page, TEXTS(">Shape", "`Format", "`Activations", "`Target", ">M", ">Ops per byte",
                            ">GB/s", ">GOP/s", ">Of its roof",
                            reason_counts[BELOW_ROOF] < count ? "Why above" : NULL));
    for (const kernel_group_t *group = NULL; (group = next_point(roofline, group));) {
        const json_t *kernel = group->kernel;
        table_row(page,
                  TEXTS(shape_text(group->tensor).text, json_text_of(group->tensor, "format"),
                        json_text_of(kernel, "activations"), target_and_arch_text(kernel).text,
                        number_text(json_number_of(kernel, "batch"), 0, "").text,
                        number_text(intensity_of(kernel), 1, "").text,
                        number_text(json_number_of(kernel, "gbps"), 1, "").text,
                        number_text(json_number_of(kernel, "gops"), 1, "").text,
                        number_text(100 * fraction_of_roof(roofline, kernel), 0, "%").text,
                        above_roof_reasons[above_roof_reason(roofline, group)].name));
    }
    table_end(page);
    fold_end(page);
}

static void describe(const roofline_t *roofline, const char *device, document_t *page) {
    const json_t *limits = roofline->limits;
    if (!limits) {
        document_paragraph(page, "%s, on %s. There is no roof, since %s.", roofline->target, device,
                           strcmp(roofline->target, "cpu") == 0
                               ? "its limits could not be measured"
                               : "a GPU's limits are not measured");
        return;
    }
    const double threads = json_number_of(limits, "threads");
    document_paragraph(
        page,
        "%s, on %s. The roof was measured in this run, with %.0f thread%s: memory "
        "reads at %.1f GB/s, and the peaks are %s GOP/s in f32 (%s) and %s in int8 "
        "(%s). A kernel's peak is the one for its activations' type; int16's is half "
        "of int8's.",
        roofline->target, device, threads, plural((size_t)threads), json_number_of(limits, "gbps"),
        number_text(peak_of(roofline, "float"), 0, "").text,
        json_text_of(json_object_get(limits, "float"), "instructions"),
        number_text(peak_of(roofline, "int8"), 0, "").text,
        json_text_of(json_object_get(limits, "int8"), "instructions"));
    if (peak_of(roofline, "bf16") > 0)
        document_paragraph(page, "The peak in bf16 is %.0f GOP/s (%s).", peak_of(roofline, "bf16"),
                           json_text_of(json_object_get(limits, "bf16"), "instructions"));
}

void plot_roofline(const report_view_t *view, document_t *page) {
    if (!view->kernel_group_count)
        return;
    document_heading(page, "Roofline");
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < view->kernel_group_count; i++) {
        const char *target = json_text_of(view->kernel_groups[i].kernel, "target");
        if (json_object_get(seen, target))
            continue;
        json_object_set_new(seen, target, json_true());
        const json_t *limits = json_object_get(view->report, "limits");
        const roofline_t roofline = {view, target, strcmp(target, "cpu") == 0 ? limits : NULL,
                                     page->max_rows};
        const kernel_group_t *first = next_point(&roofline, NULL);
        if (!first) {
            document_paragraph(page, "%s: nothing to plot, since no kernel was timed on hardware.",
                               target);
            continue;
        }
        describe(&roofline, json_text_of(first->kernel, "device"), page);
        draw(&roofline, page);
        list_points(&roofline, page);
    }
}
