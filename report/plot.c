/* Axes, marks and legends. */
#include "report/plot.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "report/escape.h"

enum { MAX_TICKS = 8, ROW_PIXELS = 44, PLOT_PIXELS = 340, MAX_TOOLTIP_LENGTH = 1024 };
/* In percent: the room for a band, and for marks at an axis's ends. */
static const double band_size = 14, margin = 5;

void axis_include(axis_t *axis, double value) {
    if (!(value > 0))
        return;
    axis->min = axis->max > 0 ? fmin(axis->min, value) : value;
    axis->max = fmax(axis->max, value);
}

static double exponent_of(const axis_t *axis, double value) {
    return log(value) / log(axis->base);
}

typedef struct {
    int first, last;
} exponents_t;

/* A value just past a power fits in the margin. */
static exponents_t exponent_range(const axis_t *axis) {
    if (!(axis->max > 0))
        return (exponents_t){-1, 0};
    const double low = exponent_of(axis, axis->min), high = exponent_of(axis, axis->max);
    const double slack = fmax(high - low, 1) * margin / 100 / 2;
    const int first = (int)floor(low + slack), last = (int)ceil(high - slack);
    return (exponents_t){first, last > first ? last : first + 1};
}

/* In percent from the low end. The band is at that end, or at the other. */
static double position_on_axis(const axis_t *axis, double value, bool has_band_first) {
    if (!(value > 0))
        return has_band_first ? band_size / 2 : 100 - band_size / 2;
    const exponents_t ends = exponent_range(axis);
    const double band = axis->band ? band_size : 0;
    const double fraction = (exponent_of(axis, value) - ends.first) / (ends.last - ends.first);
    return (has_band_first ? band : 0) + margin + fraction * (100 - band - 2 * margin);
}

double plot_x(const plot_t *plot, double value) {
    return position_on_axis(&plot->x, value, false);
}

plot_point_t plot_point(const plot_t *plot, double x, double y) {
    return (plot_point_t){plot_x(plot, x), 100 - position_on_axis(&plot->y, y, true)};
}

void plot_line(plot_t *plot, plot_point_t from, plot_point_t to, const char *style) {
    buffer_printf(plot->out,
                  "<line class=\"%s\" x1=\"%.2f%%\" y1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"%.2f%%\"/>\n",
                  style, from.x, from.y, to.x, to.y);
}

static void write_text(plot_t *plot, plot_point_t point, const char *style, const char *text) {
    buffer_printf(plot->out, "<text class=\"%s\" x=\"%.2f%%\" y=\"%.2f%%\">", style, point.x,
                  point.y);
    escape(text, AS_MARKUP, plot->out);
    buffer_printf(plot->out, "</text>\n");
}

static void draw_tick(plot_t *plot, bool is_x, double value) {
    const plot_point_t at = plot_point(plot, value, value);
    const plot_point_t start = is_x ? (plot_point_t){at.x, 100} : (plot_point_t){0, at.y};
    const char *unit = is_x ? plot->x.unit : plot->y.unit;
    char text[32];
    snprintf(text, sizeof text, "%g%s", value, unit ? unit : "");
    plot_line(plot, start, is_x ? (plot_point_t){at.x, 0} : (plot_point_t){100, at.y}, "grid");
    write_text(plot, start, is_x ? "x-tick" : "y-tick", text);
}

static void draw_axis(plot_t *plot, bool is_x) {
    const axis_t *axis = is_x ? &plot->x : &plot->y;
    if (axis->band) {
        buffer_printf(plot->out,
                      is_x ? "<rect class=\"band\" x=\"%g%%\" width=\"%g%%\" height=\"100%%\"/>\n"
                           : "<rect class=\"band\" y=\"%g%%\" height=\"%g%%\" width=\"100%%\"/>\n",
                      100 - band_size, band_size);
        const plot_point_t middle = plot_point(plot, 0, 0);
        write_text(plot, is_x ? (plot_point_t){middle.x, 0} : (plot_point_t){0, middle.y},
                   is_x ? "x-band" : "y-tick", axis->band);
    }
    const exponents_t ends = exponent_range(axis);
    const int stride = (ends.last - ends.first) / MAX_TICKS + 1;
    for (int power = ends.first; power <= ends.last && axis->max > 0; power += stride) {
        const double value = pow(axis->base, power);
        draw_tick(plot, is_x, value);
        if (power < ends.last && ends.last - ends.first <= 2) /* a round one midway */
            draw_tick(plot, is_x, value * round(2 * sqrt(axis->base)) / 2);
    }
    write_text(plot, is_x ? (plot_point_t){50, 100} : (plot_point_t){0, 0},
               is_x ? "x-title" : "y-title", axis->title);
}

void plot_define_shapes(buffer_t *out) {
    static const char *const outlines[] = {[CIRCLE] = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0z",
                                           [SQUARE] = "M-4.4-4.4h8.8v8.8h-8.8z",
                                           [TRIANGLE] = "M0-6l5.8 10h-11.6z",
                                           [DIAMOND] = "M0-6.4l6.4 6.4l-6.4 6.4l-6.4-6.4z",
                                           [WEDGE] = "M0 6l5.8-10h-11.6z",
                                           [PLUS] = "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
                                           [CROSS] = "M-4-4l8 8m0-8l-8 8",
                                           [DOT] =
                                               "M-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0z"};
    buffer_printf(out, "<svg class=\"shapes\" aria-hidden=\"true\"><defs>\n");
    for (size_t i = 0; i < COUNT_OF(outlines); i++)
        buffer_printf(out, "<path id=\"shape%zu\" d=\"%s\"/>\n", i, outlines[i]);
    buffer_printf(out, "</defs></svg>\n");
}

void plot_begin(plot_t *plot, const char *name, const char *summary) {
    buffer_printf(plot->out,
                  "<figure class=\"%s\">\n<div class=\"plot\"><svg width=\"100%%\" height=\"%zu\" "
                  "role=\"img\" aria-label=\"%s\">\n",
                  name, plot->rows ? plot->rows * ROW_PIXELS : PLOT_PIXELS, summary);
    if (!plot->rows)
        draw_axis(plot, false);
    draw_axis(plot, true);
    buffer_printf(plot->out, "<rect class=\"frame\" width=\"100%%\" height=\"100%%\"/>\n");
}

double plot_row(plot_t *plot, size_t row, const char *name, const char *detail) {
    const double height = 100 / (double)plot->rows, top = (double)row * height;
    if (row)
        plot_line(plot, (plot_point_t){0, top}, (plot_point_t){100, top}, "grid");
    write_text(plot, (plot_point_t){0, top + 0.33 * height}, "y-tick row", name);
    write_text(plot, (plot_point_t){0, top + 0.67 * height}, "y-tick", detail);
    return top + height / 2;
}

void plot_mark(plot_t *plot, plot_point_t point, marker_t marker, const char *tooltip, ...) {
    char text[MAX_TOOLTIP_LENGTH];
    va_list arguments;
    va_start(arguments, tooltip);
    vsnprintf(text, sizeof text, tooltip, arguments);
    va_end(arguments);
    buffer_printf(plot->out,
                  "<use class=\"%s\" href=\"#shape%u\" x=\"%.2f%%\" y=\"%.2f%%\"><title>",
                  marker.style, (unsigned)marker.shape, point.x, point.y);
    escape(text, AS_MARKUP, plot->out);
    buffer_printf(plot->out, "</title></use>\n");
}

void plot_label(plot_t *plot, plot_point_t point, const char *text) {
    /* In percent, at the least width that shows labels. */
    static const double letter_width = 1.05, gap = 1.5, height = 4;
    const double width = gap + letter_width * (double)strlen(text);
    const bool goes_left = point.x > width;
    const struct label_box box = {point.x - (goes_left ? width : gap),
                                  point.x + (goes_left ? gap : width), point.y};
    if (plot->label_count == MAX_LABELS)
        return;
    for (size_t i = 0; i < plot->label_count; i++) {
        const struct label_box *other = &plot->labels[i];
        if (box.left < other->right && other->left < box.right && fabs(box.y - other->y) < height)
            return;
    }
    plot->labels[plot->label_count++] = box;
    write_text(plot, point, goes_left ? "label left" : "label", text);
}

void plot_caption(plot_t *plot, plot_point_t point, const char *text) {
    write_text(plot, point, "caption", text);
}

static marker_t marker_at(size_t index, bool is_hollow) {
    static const char *const styles[MAX_SERIES + 1][2] = {
        {"c0", "c0 hollow"}, {"c1", "c1 hollow"}, {"c2", "c2 hollow"},        {"c3", "c3 hollow"},
        {"c4", "c4 hollow"}, {"c5", "c5 hollow"}, {"others", "others hollow"}};
    return (marker_t){index < MAX_SERIES ? (marker_shape_t)index : CIRCLE,
                      styles[index][is_hollow]};
}

marker_t series_marker(series_t *series, const char *name, bool is_hollow) {
    size_t index = 0;
    while (index < series->count &&
           strncmp(series->names[index], name, sizeof *series->names - 1) != 0)
        index++;
    if (index == MAX_SERIES)
        series->has_others = true;
    else if (index == series->count)
        snprintf(series->names[series->count++], sizeof *series->names, "%s", name);
    return marker_at(index, is_hollow);
}

void plot_begin_legend(plot_t *plot) {
    buffer_printf(plot->out, "</svg></div>\n<figcaption>\n");
}

void plot_legend_entry(plot_t *plot, marker_t marker, const char *text) {
    buffer_printf(plot->out,
                  "<span><svg aria-hidden=\"true\"><use class=\"%s\" href=\"#shape%u\" x=\"8\" "
                  "y=\"8\"/></svg>",
                  marker.style, (unsigned)marker.shape);
    escape(text, AS_MARKUP, plot->out);
    buffer_printf(plot->out, "</span>\n");
}

void plot_series_legend(plot_t *plot, const series_t *series) {
    for (size_t i = 0; i < series->count + series->has_others; i++)
        plot_legend_entry(plot, marker_at(i, false),
                          i < series->count ? series->names[i] : "others");
}

void plot_end(plot_t *plot) {
    buffer_printf(plot->out, "</figcaption>\n</figure>\n");
}
