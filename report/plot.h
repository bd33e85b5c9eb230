/* Scatter plots in inline SVG. Places are percentages of the frame, so a plot fits any width while
 * its text and marks keep their size. templates/report/head.html has the styles. */
#ifndef REPORT_PLOT_H
#define REPORT_PLOT_H

#include "base/buffer.h"

/* A logarithmic axis, from one power of `base` to another. */
typedef struct {
    const char *title;
    const char *unit; /* after each tick's number; may be NULL */
    double base;
    /* If not NULL, names a band for what has no logarithm: under a y axis, right of an x axis. */
    const char *band;
    double min, max; /* of the values that it covers */
} axis_t;

/* Widens it to hold a value, if that is positive. */
void axis_include(axis_t *axis, double value);

typedef struct {
    double x, y; /* percent, from the left and from the top */
} plot_point_t;

enum { MAX_LABELS = 64 };

typedef struct {
    buffer_t *out;
    axis_t x, y;
    size_t rows; /* if not 0, there are so many named rows in place of a y axis */
    size_t label_count;
    struct label_box {
        double left, right, y;
    } labels[MAX_LABELS];
} plot_t;

typedef enum { CIRCLE, SQUARE, TRIANGLE, DIAMOND, WEDGE, PLUS, CROSS, DOT } marker_shape_t;

typedef struct {
    marker_shape_t shape;
    const char *style; /* CSS classes */
} marker_t;

/* Names that have a colour and a shape each. Those past the last share the marker of "others". */
enum { MAX_SERIES = 6 };
typedef struct {
    size_t count;
    bool has_others;
    char names[MAX_SERIES][64];
} series_t;

/* Adds the name if it is new. */
marker_t series_marker(series_t *series, const char *name, bool is_hollow);

/* Once in a page, before any plot. */
void plot_define_shapes(buffer_t *out);

/* Call it once the axes include every value. `name` is the figure's CSS class, and `summary` is for
 * screen readers. */
void plot_begin(plot_t *plot, const char *name, const char *summary);

/* A value that is not positive goes in its axis's band. */
double plot_x(const plot_t *plot, double value);
plot_point_t plot_point(const plot_t *plot, double x, double y);

/* Names a row, and returns its middle. */
double plot_row(plot_t *plot, size_t row, const char *name, const char *detail);

__attribute__((format(printf, 4, 5))) void plot_mark(plot_t *plot, plot_point_t point,
                                                     marker_t marker, const char *tooltip, ...);
void plot_line(plot_t *plot, plot_point_t from, plot_point_t to, const char *style);
/* Below and left of a mark, unless it would cover an earlier label. Narrow screens show none. */
void plot_label(plot_t *plot, plot_point_t point, const char *text);
/* Over a level line, ending at `point`. */
void plot_caption(plot_t *plot, plot_point_t point, const char *text);

/* Ends the drawing. The legend's entries follow, and then plot_end. */
void plot_begin_legend(plot_t *plot);
void plot_legend_entry(plot_t *plot, marker_t marker, const char *text);
void plot_series_legend(plot_t *plot, const series_t *series);
void plot_end(plot_t *plot);

#endif
