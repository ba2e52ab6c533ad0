#include "report/html.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "report/style.h"

#define NO_FIGURE "–"

void html_begin(FILE *out, const char *title, unsigned refresh_seconds)
{
    /* The empty icon keeps browsers from asking for one. */
    fputs("<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
          "<meta http-equiv='Content-Security-Policy' "
          "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
          "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
          "<link rel='icon' href='data:,'>\n",
          out);
    if (refresh_seconds > 0)
        fprintf(out, "<meta http-equiv='refresh' content='%u'>\n", refresh_seconds);
    html_element(out, "title", "%s", title);
    style_write(out);
    fputs("</head><body><main>\n", out);
}

void html_end(FILE *out)
{
    fputs("</main></body></html>\n", out);
}

/* In bytes. 0 unless a printable UTF-8 character starts here. */
static size_t character_length(const char *text)
{
    const unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return (first >= ' ' && first != 0x7f) || first == '\n' || first == '\t';
    const size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    return strnlen(text, length) == length && text_is_utf8(text, length) ? length : 0;
}

void html_text(FILE *out, const char *text)
{
    while (*text) {
        const size_t length = character_length(text);
        if (length == 0)
            fputs("\uFFFD", out);
        else if (strchr("&<>\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fwrite(text, 1, length, out);
        text += length ? length : 1;
    }
}

__attribute__((format(printf, 2, 0))) static void write_formatted(FILE *out, const char *format,
                                                                  va_list arguments)
{
    char text[4096] = "";
    const bool is_cut = vsnprintf(text, sizeof text, format, arguments) >= (int)sizeof text;
    if (is_cut)
        text[text_cut(text, sizeof text - 1, sizeof text - 2)] = '\0';
    html_text(out, text);
    if (is_cut)
        fputs("…", out);
}

void html_textf(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted(out, format, arguments);
    va_end(arguments);
}

void html_element(FILE *out, const char *tag, const char *format, ...)
{
    fprintf(out, "<%s>", tag);
    va_list arguments;
    va_start(arguments, format);
    write_formatted(out, format, arguments);
    va_end(arguments);
    fprintf(out, "</%.*s>", (int)strcspn(tag, " "), tag);
}

void html_query_value(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(out, isalnum(*at) ? "%c" : "%%%02X", *at);
}

void html_tile(FILE *out, const char *name, const char *figure, const char *remark)
{
    fputs("<div>", out);
    html_element(out, "span", "%s", name);
    html_element(out, "b", "%s", figure);
    html_element(out, "small", "%s", remark);
    fputs("</div>\n", out);
}

const char *html_number(double number, char text[HTML_FIGURE_SIZE])
{
    if (fabs(number) >= 1000 && fabs(number) < 1e12)
        return html_count(llround(number), text);
    if (isfinite(number))
        snprintf(text, HTML_FIGURE_SIZE, "%.4g", number);
    else
        snprintf(text, HTML_FIGURE_SIZE, NO_FIGURE);
    return text;
}

const char *html_count(int64_t count, char text[HTML_FIGURE_SIZE])
{
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    char *end = text;
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    *end = '\0';
    return text;
}

const char *html_share(double share, char text[HTML_FIGURE_SIZE])
{
    if (!isfinite(share))
        return html_number(share, text);
    /* Nearly all is not all, and nearly none is not none. */
    if (share > 0.999 && share < 1)
        share = 0.999;
    if (share > 0 && share < 0.0005)
        snprintf(text, HTML_FIGURE_SIZE, "<0.1%%");
    else
        snprintf(text, HTML_FIGURE_SIZE, "%.1f%%", fabs(share) < 0.0005 ? 0 : 100 * share);
    return text;
}

const char *html_time(int64_t time, char text[HTML_FIGURE_SIZE])
{
    _Static_assert(HTML_FIGURE_SIZE >= TIME_TEXT_SIZE, "room for a time");
    time_format(time, text);
    text[strlen("2026-01-01")] = ' ';
    text[time % MINUTE == 0 ? strlen("2026-01-01 12:00") : strlen(text) - 1] = '\0';
    return text;
}
