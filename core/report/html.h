/* Pages that need no script and no other file, and text that stays text in them.
 *
 * This holds for the whole folder. Nothing here allocates, reads a clock or keeps state of its own,
 * so any thread may draw, and no call can fail: look at ferror(out) in the end. To draw into
 * memory, pass a stream from open_memstream(). Every text is escaped, except for `tag`s. Times are
 * nanoseconds since 1970, and are shown in UTC. */
#ifndef REPORT_HTML_H
#define REPORT_HTML_H

#include <stdint.h>
#include <stdio.h>

/* Writes all that comes before the content. A browser loads the page again every
 * `refresh_seconds`, unless that is 0. html.c lists the classes that content may use. */
void html_begin(FILE *out, const char *title, unsigned refresh_seconds);
void html_end(FILE *out);

/* Safe in an element and in a quoted attribute. Control characters, and bytes that are not UTF-8,
 * become U+FFFD. */
void html_text(FILE *out, const char *text);

/* The same for what printf() would write. More than 4 kB is cut, and ends in an ellipsis. */
void html_textf(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* That text within an element. `tag` is a literal such as "h2" or "p class='note'". */
void html_element(FILE *out, const char *tag, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For the query of a link, in a quoted attribute. */
void html_query_value(FILE *out, const char *text);

/* A headline figure. Put a few of them in <div class='tiles'>. */
void html_tile(FILE *out, const char *name, const char *figure, const char *remark);

/* Figures for people. Each returns `text`, which is a dash if the figure is not finite. */
#define HTML_FIGURE_SIZE 40
const char *html_number(double number, char text[HTML_FIGURE_SIZE]); /* "0.01234", "12,346" */
const char *html_count(int64_t count, char text[HTML_FIGURE_SIZE]);  /* "1,000,000" */
const char *html_share(double share, char text[HTML_FIGURE_SIZE]);   /* "89.5%" for 0.895 */
const char *html_time(int64_t time, char text[HTML_FIGURE_SIZE]);    /* "2026-01-01 12:00" */

#endif
