/* What the plots over time have in common. For this folder only.
 *
 * A plot is as wide as its place on the page, and has a fixed height. Text and marks are placed by
 * percentages, so they keep their size on a phone. Only the canvas inside, with the paths, is
 * stretched. */
#ifndef REPORT_FRAME_H
#define REPORT_FRAME_H

#include <stdint.h>
#include <stdio.h>

#include "report/axis.h"
#include "report/grid.h"

/* The canvas, in its own units. */
#define FRAME_WIDTH 4000
#define FRAME_HEIGHT 1000

/* In pixels. */
#define FRAME_GUTTER 62 /* For labels on the left. The same everywhere, so that plots line up. */
#define FRAME_TIME_AXIS 26

/* Shapes for a legend, centred on 0,0. */
#define FRAME_KEY_LINE "M-7 0H7"
#define FRAME_KEY_AREA "M-7-5H7V5H-7Z"

/* A figure is: frame_legend(), any frame_key()s, frame_begin(), the drawing, and frame_end(). */
void frame_legend(FILE *out);
void frame_key(FILE *out, const char *style, const char *shape, const char *name);
void frame_begin(FILE *out, const char *description, int gutter, int height);
void frame_end(FILE *out);
void frame_nothing(FILE *out); /* In place of a figure. */

/* Lines from the top down to `height`, and their labels below that. */
void frame_time_axis(FILE *out, struct plot_span span, int height);
void frame_gutter_label(FILE *out, double y, const char *text);

void frame_canvas_begin(FILE *out, int top, int height);
void frame_canvas_end(FILE *out);

/* On the canvas. What lies beyond it is put on its edge. */
int frame_x(struct plot_span span, int64_t time);
int frame_y(struct axis_range range, double value);

/* A shape that keeps its size. A <title> or <text> may follow, before frame_symbol_end(). */
void frame_symbol_begin(FILE *out, double place, int y, const char *style, const char *shape);
void frame_symbol_end(FILE *out);

#endif
