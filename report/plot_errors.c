/* Error against bits per weight: each tensor's format, among the candidates that it beat. */
#include <math.h>

#include "report/plot.h"
#include "report/sections.h"

enum { MAX_TENSORS_WITH_CANDIDATES = 100, MAX_CANDIDATES = 64 /* of one tensor */ };

static const marker_t measured = {DOT, "faint"}, estimated = {DOT, "faint hollow"};

typedef struct {
    const json_t *tensor, *candidate; /* the second is NULL for the tensor's own format */
    double bits, error;
} format_point_t;

typedef void point_visitor_t(const format_point_t *point, plot_t *plot, void *context);

static void visit_if_known(format_point_t point, point_visitor_t *visit, plot_t *plot,
                           void *context) {
    if (point.bits > 0 && point.error >= 0)
        visit(&point, plot, context);
}

static void visit_chosen(const report_view_t *view, size_t max_tensors, point_visitor_t *visit,
                         plot_t *plot, void *context) {
    for (size_t i = 0; i < min_size(view->tensor_count, max_tensors); i++) {
        const json_t *tensor = view->tensors[i];
        visit_if_known((format_point_t){tensor, NULL, json_number_of(tensor, "bits_per_weight"),
                                        budgeted_error_of(tensor)},
                       visit, plot, context);
    }
}

static void visit_losers(const report_view_t *view, point_visitor_t *visit, plot_t *plot) {
    for (size_t i = 0; i < min_size(view->tensor_count, MAX_TENSORS_WITH_CANDIDATES); i++) {
        const json_t *candidates = json_object_get(view->tensors[i], "nominees");
        for (size_t j = 0; j < min_size(json_array_size(candidates), MAX_CANDIDATES); j++) {
            const json_t *candidate = json_array_get(candidates, j);
            if (!json_has_text(candidate, "outcome", "chosen"))
                visit_if_known((format_point_t){view->tensors[i], candidate,
                                                json_number_of(candidate, "bits_per_weight"),
                                                json_number_of(candidate, "error")},
                               visit, plot, NULL);
        }
    }
}

static const char *format_of(const format_point_t *point) {
    return json_text_of(point->candidate ? point->candidate : point->tensor, "format");
}

static bool is_estimated(const json_t *candidate) {
    return json_is_true(json_object_get(candidate, "estimated"));
}

static void include_in_axes(const format_point_t *point, plot_t *plot, void *context) {
    (void)context;
    axis_include(&plot->x, point->bits);
    axis_include(&plot->y, point->error);
    if (point->error == 0)
        plot->y.band = "exact";
}

static void mark(const format_point_t *point, plot_t *plot, void *formats) {
    const marker_t loser_marker = is_estimated(point->candidate) ? estimated : measured;
    plot_mark(plot, plot_point(plot, point->bits, point->error),
              point->candidate ? loser_marker : series_marker(formats, format_of(point), false),
              "%.*s: %s, %.2f bits, error %s (%s)", MAX_CELL_LENGTH,
              json_text_of(point->tensor, "name"), format_of(point), point->bits,
              error_text(point->error).text,
              point->candidate ? json_text_of(point->candidate, "outcome") : "chosen");
}

static bool is_dominated(const format_point_t *point) {
    size_t i;
    const json_t *other;
    json_array_foreach(json_object_get(point->tensor, "nominees"), i, other) {
        if (json_number_of(other, "bits_per_weight") <= point->bits &&
            json_number_of(other, "error") < point->error)
            return true;
    }
    return false;
}

/* Only the best for each size, which have empty space below them and to their left. */
static void label(const format_point_t *point, plot_t *plot, void *context) {
    (void)context;
    if (!point->candidate || !is_dominated(point))
        plot_label(plot, plot_point(plot, point->bits, point->error), format_of(point));
}

static void draw(const report_view_t *view, document_t *page) {
    plot_t plot = {page->out, .x = {"Bits per weight", .base = 2},
                   .y = {"Relative error", .base = 10}};
    series_t formats = {0};
    visit_losers(view, include_in_axes, &plot);
    visit_chosen(view, page->max_rows, include_in_axes, &plot, NULL);
    plot_begin(&plot, "errors", "Error against bits per weight");
    visit_losers(view, mark, &plot);
    visit_chosen(view, page->max_rows, mark, &plot, &formats);
    if (view->tensor_count == 1) {
        visit_chosen(view, 1, label, &plot, NULL);
        visit_losers(view, label, &plot);
    }
    plot_begin_legend(&plot);
    plot_series_legend(&plot, &formats);
    plot_legend_entry(&plot, measured, "candidate");
    plot_legend_entry(&plot, estimated, "candidate, estimated on a sample of rows");
    plot_end(&plot);
}

static void list_format_candidates(const json_t *tensor, document_t *page) {
    const json_t *candidates = json_object_get(tensor, "nominees"), *candidate;
    if (!json_array_size(candidates))
        return;
    fold_begin(page, "Candidate formats for %.*s", MAX_CELL_LENGTH, json_text_of(tensor, "name"));
    table_begin(page, TEXTS("`Format", ">Bits", ">Error", "Measured on", "Outcome"));
    size_t i;
    json_array_foreach(candidates, i, candidate) {
        const double error = json_number_of(candidate, "error");
        const char *rows = is_estimated(candidate) ? "a sample" : "all rows";
        table_row(page, TEXTS(json_text_of(candidate, "format"),
                              number_text(json_number_of(candidate, "bits_per_weight"), 2, "").text,
                              error_text(error).text, isnan(error) ? "" : rows,
                              json_text_of(candidate, "outcome")));
    }
    table_end(page);
    if (*json_text_of(tensor, "advice"))
        document_paragraph(page, "A larger --max-error would allow %s.",
                           json_text_of(tensor, "advice"));
    fold_end(page);
}

void plot_errors(const report_view_t *view, document_t *page) {
    if (!view->tensor_count || !report_has_weights(view->report))
        return;
    document_heading(page, "Error against size");
    document_paragraph(page,
                       "The chosen formats are in colour, and those that lost are grey. The "
                       "error is the one that --max-error bounds: that of the weights, or with "
                       "calibration data that of the output.");
    if (view->tensor_count > page->max_rows)
        document_paragraph(page, "Only the %zu tensors with the largest errors are plotted.",
                           page->max_rows);
    if (view->tensor_count > MAX_TENSORS_WITH_CANDIDATES)
        document_paragraph(page, "Candidates are given for the %d tensors with the largest errors.",
                           MAX_TENSORS_WITH_CANDIDATES);
    draw(view, page);
    const size_t listed = min_size(view->tensor_count, MAX_TENSORS_WITH_CANDIDATES);
    if (listed > 1)
        fold_begin(page, "Each tensor's candidate formats (%zu)", listed);
    for (size_t i = 0; i < listed; i++)
        list_format_candidates(view->tensors[i], page);
    if (listed > 1)
        fold_end(page);
}
