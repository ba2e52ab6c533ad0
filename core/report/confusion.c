#include "report/confusion.h"

#include <math.h>
#include <string.h>

#include "report/html.h"

struct class_sums {
    size_t index;
    int64_t measured, predicted;
};

struct matrix {
    const int64_t *counts;
    char *const *names;
    size_t classes;
    struct class_sums shown[PLOT_CONFUSION_CLASSES + 1]; /* One spare, for choosing. */
    size_t shown_count;
};

static int64_t count_at(const struct matrix *matrix, size_t measured, size_t predicted)
{
    return matrix->counts[measured * matrix->classes + predicted];
}

static void drop_rarest(struct matrix *matrix)
{
    struct class_sums *rarest = matrix->shown, *end = matrix->shown + matrix->shown_count;
    for (struct class_sums *each = matrix->shown; each < end; each++)
        if (each->measured + each->predicted <= rarest->measured + rarest->predicted)
            rarest = each;
    memmove(rarest, rarest + 1, (size_t)(end - rarest - 1) * sizeof *rarest);
    matrix->shown_count--;
}

static void choose_classes(struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->classes; i++) {
        struct class_sums sums = {.index = i};
        for (size_t other = 0; other < matrix->classes; other++) {
            sums.measured += count_at(matrix, i, other);
            sums.predicted += count_at(matrix, other, i);
        }
        matrix->shown[matrix->shown_count++] = sums;
        if (matrix->shown_count > PLOT_CONFUSION_CLASSES)
            drop_rarest(matrix);
    }
}

static void draw_share(FILE *out, int64_t part, int64_t whole)
{
    char text[HTML_FIGURE_SIZE];
    html_element(out, "td", "%s", html_share(whole > 0 ? (double)part / (double)whole : NAN, text));
}

static void draw_row(FILE *out, const struct matrix *matrix, const struct class_sums *row)
{
    fputs("<tr>", out);
    html_element(out, "th scope='row'", "%s", matrix->names[row->index]);
    for (size_t i = 0; i < matrix->shown_count; i++) {
        const size_t column = matrix->shown[i].index;
        const int64_t count = count_at(matrix, row->index, column);
        /* The root lets a small share show, and text stays legible on the darkest. */
        const double shade = count > 0 ? 0.55 * sqrt((double)count / (double)row->measured) : 0;
        char text[HTML_FIGURE_SIZE];
        fprintf(out, "<td class='%s' style='--share:%.2f'>%s</td>",
                count == 0             ? "plain"
                : column == row->index ? "hit"
                                       : "miss",
                shade, html_count(count, text));
    }
    draw_share(out, count_at(matrix, row->index, row->index), row->measured);
    fputs("</tr>\n", out);
}

void plot_confusion_draw(FILE *out, const int64_t *counts, char *const *names, size_t classes)
{
    struct matrix matrix = {.counts = counts, .names = names, .classes = classes};
    choose_classes(&matrix);
    const struct class_sums *end = matrix.shown + matrix.shown_count;
    fprintf(out,
            "<div class='scroll'><table class='confusion'>\n"
            "<tr><th></th><th colspan='%zu'>predicted</th></tr>\n<tr><th>measured</th>",
            matrix.shown_count);
    for (const struct class_sums *each = matrix.shown; each < end; each++)
        html_element(out, "th scope='col'", "%s", names[each->index]);
    fputs("<th>recall</th></tr>\n", out);
    for (const struct class_sums *each = matrix.shown; each < end; each++)
        draw_row(out, &matrix, each);
    fputs("<tr><th>precision</th>", out);
    for (const struct class_sums *each = matrix.shown; each < end; each++)
        draw_share(out, count_at(&matrix, each->index, each->index), each->predicted);
    fputs("</tr></table></div>\n", out);
    if (classes > matrix.shown_count)
        html_element(out, "p class='note'",
                     "These are the %zu commonest of %zu classes. The percentages count all.",
                     matrix.shown_count, classes);
}
