/* The winners' speed against their work for each byte of weights, under the device's limits. */
#include <math.h>
#include <string.h>

#include "report/plot.h"
#include "report/sections.h"
#include "report/totals.h"
#include "tuner/timing/timing.h"

/* One target's kernels. */
typedef struct {
    const report_view_t *run;
    const char *target;
    const json_t *limits; /* NULL if it has no roof */
    size_t most;          /* to plot */
} roofline_t;

static const char *const peak_names[] = {"float", "int8"};

static double peak_of(const roofline_t *subject, const char *name) {
    return json_number_of(json_object_get(subject->limits, name), "gops");
}

static bool has_byte_activations(const json_t *kernel) {
    return strncmp(json_text_of(kernel, "activations"), "int8", strlen("int8")) == 0;
}

static double intensity_of(const json_t *kernel) {
    return json_number_of(kernel, "gops") / json_number_of(kernel, "gbps");
}

static double memory_roof(const roofline_t *subject, const json_t *kernel) {
    return json_number_of(subject->limits, "gbps") * intensity_of(kernel);
}

static double arithmetic_roof(const roofline_t *subject, const json_t *kernel) {
    return peak_of(subject, peak_names[has_byte_activations(kernel)]);
}

/* NaN if there is no roof. */
static double share_of_roof(const roofline_t *subject, const json_t *kernel) {
    return json_number_of(kernel, "gops") /
           fmin(memory_roof(subject, kernel), arithmetic_roof(subject, kernel));
}

/* The next winner to plot, or NULL; the first, after NULL. */
static const kernel_group_t *next_point(const roofline_t *subject, const kernel_group_t *after) {
    const report_view_t *run = subject->run;
    for (size_t i = after ? (size_t)(after - run->kernel_groups) + 1 : 0;
         i < run->kernel_group_count; i++) {
        const json_t *kernel = run->kernel_groups[i].kernel;
        if (json_has_text(kernel, "target", subject->target) && was_timed(kernel) &&
            !ran_on_software_driver(kernel) && intensity_of(kernel) > 0)
            return &run->kernel_groups[i];
    }
    return NULL;
}

static void cover(const roofline_t *subject, plot_t *chart) {
    for (const kernel_group_t *each = NULL; (each = next_point(subject, each));) {
        axis_cover(&chart->x, intensity_of(each->kernel));
        axis_cover(&chart->y, json_number_of(each->kernel, "gops"));
    }
    const double bandwidth = json_number_of(subject->limits, "gbps");
    for (size_t i = 0; i < COUNT_OF(peak_names); i++) {
        const double peak = peak_of(subject, peak_names[i]);
        axis_cover(&chart->x, peak / bandwidth / 2); /* some of the slope, and some of the flat */
        axis_cover(&chart->x, peak / bandwidth * 8);
        axis_cover(&chart->y, 1.2 * peak); /* and its caption */
    }
    axis_cover(&chart->y, bandwidth * chart->x.least);
}

static void draw_roofs(const roofline_t *subject, plot_t *chart) {
    const double bandwidth = json_number_of(subject->limits, "gbps");
    const double highest = fmax(peak_of(subject, "float"), peak_of(subject, "int8"));
    if (!(bandwidth > 0 && highest > 0))
        return;
    const plot_point_t ridge = plot_point(chart, highest / bandwidth, highest);
    const plot_point_t low = plot_point(chart, chart->x.least, bandwidth * chart->x.least);
    const double slope = (low.y - ridge.y) / (ridge.x - low.x);
    const double reach = fmin(ridge.x, (100 - ridge.y) / slope); /* to the frame */
    plot_line(chart, (plot_point_t){ridge.x - reach, ridge.y + reach * slope}, ridge,
              "roof memory");
    for (size_t i = 0; i < COUNT_OF(peak_names); i++) {
        const double peak = peak_of(subject, peak_names[i]);
        const plot_point_t start = plot_point(chart, peak / bandwidth, peak), end = {100, start.y};
        short_name_t caption = {0};
        name_append(&caption, "%s peak, %.0f", peak_names[i], peak);
        plot_line(chart, start, end, i ? "roof int8" : "roof float");
        plot_caption(chart, end, caption.text);
    }
}

static void draw(const roofline_t *subject, document_t *page) {
    plot_t chart = {page->out,
                    .x = {"Arithmetic intensity: operations per byte of weights", .base = 2},
                    .y = {"GOP/s", .base = 2}};
    cover(subject, &chart);
    plot_begin(&chart, "roofline", "Speed against arithmetic intensity");
    draw_roofs(subject, &chart);
    series_t batches = {0};
    bool has_floats = false;
    size_t count = 0;
    for (const kernel_group_t *each = NULL;
         (each = next_point(subject, each)) && count < subject->most; count++) {
        const json_t *kernel = each->kernel;
        const double speed = json_number_of(kernel, "gops"), share = share_of_roof(subject, kernel);
        short_name_t batch = {0}, standing = {0};
        name_append(&batch, "M = %.0f", json_number_of(kernel, "batch"));
        if (!isnan(share))
            name_append(&standing, ", %.0f%% of its roof", 100 * share);
        has_floats |= !has_byte_activations(kernel);
        plot_mark(&chart, plot_point(&chart, intensity_of(kernel), speed),
                  series_marker(&batches, batch.text, !has_byte_activations(kernel)),
                  "%s %s, %s, %s: %.1f GOP/s%s (%zu tensor%s)", shape_text(each->tensor).text,
                  json_text_of(each->tensor, "format"), json_text_of(kernel, "arch"), batch.text,
                  speed, standing.text, each->tensor_count, plural(each->tensor_count));
    }
    plot_begin_legend(&chart);
    plot_series_legend(&chart, &batches);
    if (has_floats)
        plot_legend_entry(&chart, (marker_t){CIRCLE, "others hollow"}, "hollow: float activations");
    plot_end(&chart);
}

typedef enum { IS_BELOW, IS_WARM, SKIPS_WORK, HAS_DRIFTED, EXCUSE_COUNT } excuse_t;

static const struct {
    const char *name, *reason;
} excuses[EXCUSE_COUNT] = {
    {"", ""},
    {"warm weights", "a large batch is timed with its weights in the cache, which is faster than "
                     "the memory that the slope stands for"},
    {"skips products", "GOP/s counts the dense product, of which a sparse or low-rank format does "
                       "only a part"},
    {"timing drift", "the kernel and the roof were timed at different moments, and a busy or "
                     "shared machine's speed drifts"}};

/* The likeliest reason, for a kernel that is above its roof. */
static excuse_t excuse_of(const roofline_t *subject, const kernel_group_t *each) {
    const char *stored = json_text_of(each->tensor, "format");
    if (!(share_of_roof(subject, each->kernel) > 1))
        return IS_BELOW;
    if (json_number_of(each->kernel, "gops") > arithmetic_roof(subject, each->kernel))
        return strstr(stored, "sparse") || strstr(stored, "lowrank") ? SKIPS_WORK : HAS_DRIFTED;
    return json_number_of(each->kernel, "batch") > (double)MAX_COLD_BATCH ? IS_WARM : HAS_DRIFTED;
}

static void list_points(const roofline_t *subject, document_t *page) {
    size_t count = 0, excused[EXCUSE_COUNT] = {0};
    for (const kernel_group_t *each = NULL; (each = next_point(subject, each)); count++)
        excused[excuse_of(subject, each)]++;
    for (size_t i = IS_BELOW + 1; i < EXCUSE_COUNT; i++)
        if (excused[i])
            document_paragraph(page, "%zu above the roof (%s): %s.", excused[i], excuses[i].name,
                               excuses[i].reason);
    if (count > subject->most)
        document_paragraph(page, "Only the first %zu of %zu are plotted.", subject->most, count);
    fold_begin(page, "The points (%zu)", count);
    table_begin(page, TEXTS(">Shape", "`Format", "`Activations", "`Target", ">M", ">Ops per byte",
                            ">GB/s", ">GOP/s", ">Of its roof",
                            excused[IS_BELOW] < count ? "Why above" : NULL));
    for (const kernel_group_t *each = NULL; (each = next_point(subject, each));) {
        const json_t *kernel = each->kernel;
        table_row(page,
                  TEXTS(shape_text(each->tensor).text, json_text_of(each->tensor, "format"),
                        json_text_of(kernel, "activations"), target_and_arch_text(kernel).text,
                        number_text(json_number_of(kernel, "batch"), 0, "").text,
                        number_text(intensity_of(kernel), 1, "").text,
                        number_text(json_number_of(kernel, "gbps"), 1, "").text,
                        number_text(json_number_of(kernel, "gops"), 1, "").text,
                        number_text(100 * share_of_roof(subject, kernel), 0, "%").text,
                        excuses[excuse_of(subject, each)].name));
    }
    table_end(page);
    fold_end(page);
}

static void describe(const roofline_t *subject, const char *where, document_t *page) {
    const json_t *limits = subject->limits;
    if (!limits) {
        document_paragraph(page, "%s, on %s. There is no roof, since %s.", subject->target, where,
                           strcmp(subject->target, "cpu") == 0 ? "its limits could not be measured"
                                                               : "a GPU's limits are not measured");
        return;
    }
    const double threads = json_number_of(limits, "threads");
    document_paragraph(page,
                       "%s, on %s. The roof was measured in this run, with %.0f thread%s: memory "
                       "reads at %.1f GB/s, and the peaks are %s GOP/s in f32 (%s) and %s in int8 "
                       "(%s). A kernel's peak is the one for its activations' type.",
                       subject->target, where, threads, plural((size_t)threads),
                       json_number_of(limits, "gbps"),
                       number_text(peak_of(subject, "float"), 0, "").text,
                       json_text_of(json_object_get(limits, "float"), "instructions"),
                       number_text(peak_of(subject, "int8"), 0, "").text,
                       json_text_of(json_object_get(limits, "int8"), "instructions"));
}

void plot_roofline(const report_view_t *run, document_t *page) {
    if (!run->kernel_group_count)
        return;
    document_heading(page, "Roofline");
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < run->kernel_group_count; i++) {
        const char *target = json_text_of(run->kernel_groups[i].kernel, "target");
        if (json_object_get(seen, target))
            continue;
        json_object_set_new(seen, target, json_true());
        const json_t *limits = json_object_get(run->report, "limits");
        const roofline_t subject = {run, target, strcmp(target, "cpu") == 0 ? limits : NULL,
                                    page->max_rows};
        const kernel_group_t *first = next_point(&subject, NULL);
        if (!first) {
            document_paragraph(page, "%s: nothing to plot, since no kernel was timed on hardware.",
                               target);
            continue;
        }
        describe(&subject, json_text_of(first->kernel, "device"), page);
        draw(&subject, page);
        list_points(&subject, page);
    }
}
