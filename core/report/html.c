#include "report/html.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"

#define NO_FIGURE "–"

/* The hues stay apart for the colour-blind, and marks differ in shape too. */
static const char colour_styles[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2028;--soft:#5b6472;"
    "--rule:#e2e5ea;--model:#1668d4;--measured:#252b34;--baseline:#d9820b;--good:#14794a;"
    "--warn:#a85f00;--bad:#cc2f3d;--c0:#cdd3dc}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#101318;--card:#1a1e25;--ink:#e6e9ee;"
    "--soft:#9ba5b4;--rule:#2e343e;--model:#58a6ff;--measured:#eef1f5;--baseline:#f0a53a;"
    "--good:#4cc38a;--warn:#f0a53a;--bad:#ff6b76;--c0:#454e5c}}\n";

/* For pages to use:
 *   section           a panel with a border
 *   .columns          its children stand side by side where there is room
 *   .tiles            holds html_tile()s
 *   .lead, .note      a conclusion, and small print
 *   .good .warn .bad  the colour of text, or of the edge of a .lead
 *   dl                names and values
 *   .scroll           holds a table that may be wider than a phone
 *   .number           a table cell that is aligned right
 *   .name, .time      table cells that wrap anywhere, and between date and time
 *   .problems         a list below a .lead
 *   .open-alarms      a section that stands out
 *   .channels, .trend a table with sparklines, and their cells
 *   .ranges           rows of links to choose from
 *   .wide             is left out on a phone */
static const char page_styles[] =
    "*{box-sizing:border-box}\n"
    "body{margin:0;background:var(--page);color:var(--ink);overflow-wrap:anywhere;"
    "font:15px/1.45 system-ui,sans-serif;-webkit-text-size-adjust:100%}\n"
    "main{max-width:1080px;margin:auto;padding:24px 16px}\n"
    "h1{font-size:26px;line-height:1.2;margin:0}h2{font-size:20px;margin:0 0 10px}\n"
    "h3{font-size:15px;margin:26px 0 6px}p{margin:6px 0}a{color:var(--model)}\n"
    "section{background:var(--card);border:1px solid var(--rule);border-radius:10px;"
    "padding:20px 24px;margin:16px 0}\n"
    ".columns{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(340px,100%),1fr));"
    "gap:0 40px}\n"
    ".good{color:var(--good)}.warn{color:var(--warn)}.bad{color:var(--bad)}\n"
    ".note{color:var(--soft);font-size:13px}.note.warn{color:var(--warn)}\n"
    "h2 .note,h3 .note{display:inline-block;font-weight:400}h2 .note{margin-left:10px}\n"
    "h1 a,h2 a{color:inherit;text-decoration-color:var(--rule)}\n"
    "h4{font-size:14px;margin:10px 0 2px}h4 .note{font-weight:400}\n"
    ".problems{margin:6px 0;padding-left:32px;font-size:14px}\n"
    ".open-alarms{border:2px solid var(--bad)}.open-alarms h2{color:var(--bad);margin:0}"
    ".open-alarms h2 .note{margin:0}.open-alarms h2 a{margin-right:6px}.open-alarms "
    "div+div{margin-top:18px}\n"
    "pre{background:var(--page);border-radius:8px;padding:10px 12px;white-space:pre-wrap}\n"
    ".lead{font-size:16px;color:var(--ink);border-left:4px solid var(--soft);"
    "padding:2px 0 2px 12px}\n"
    ".lead.good{border-color:var(--good)}.lead.warn{border-color:var(--warn)}"
    ".lead.bad{border-color:var(--bad)}\n"
    ".tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(135px,1fr));gap:10px;"
    "margin:16px 0 0}\n"
    ".tiles>div{background:var(--page);border-radius:8px;padding:10px 12px}\n"
    ".tiles span,.tiles small{display:block;color:var(--soft);font-size:13px}\n"
    ".tiles b{font-size:24px;font-weight:600;line-height:1.3}\n"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:4px 18px;margin:0;font-size:14px}\n"
    "dt{color:var(--soft)}dd{margin:0}summary{cursor:pointer;color:var(--model);margin:8px 0}\n"
    ".ranges{display:flex;flex-wrap:wrap;justify-content:space-between;gap:6px;margin:22px 0 -12px;"
    "font-size:13px}.ranges a{display:inline-block;padding:4px 8px;border-radius:6px;"
    "text-decoration:none}.ranges [aria-current]{background:var(--model);color:var(--card)}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;font-size:13px;width:100%}\n"
    "th,td{text-align:left;vertical-align:top;padding:5px 14px 5px 0;overflow-wrap:break-word;"
    "border-bottom:1px solid var(--rule)}th{color:var(--soft);font-weight:500}\n"
    "td.name{overflow-wrap:anywhere;min-width:7em}td.time{min-width:7em}\n"
    ".channels td{vertical-align:middle}.trend{width:240px;white-space:nowrap;padding-right:0}\n"
    ".number{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    "@media(max-width:700px){main{padding:16px 8px}section{padding:14px 12px}h1{font-size:22px}"
    "h2{font-size:17px}.trend{width:76px}.trend .spark{width:76px}"
    ".wide{display:none}}\n"
    "@media print{*{print-color-adjust:exact}figure{break-inside:avoid}}\n";

static const char plot_styles[] =
    "figure{margin:0}svg{overflow:visible}.chart{display:block;width:100%}\n"
    "svg text{font-size:11px;fill:var(--soft)}.grid{stroke:var(--rule)}\n"
    "svg path{vector-effect:non-scaling-stroke;stroke-linejoin:round;stroke-linecap:round}\n"
    ".model{color:var(--model)}.measured{color:var(--measured)}.baseline{color:var(--baseline)}"
    ".plain{color:var(--soft)}\n"
    ".line,.dots{fill:none;stroke:currentColor;stroke-width:2}.line.measured{stroke-width:1}"
    ".dots{stroke-width:4}.goal{stroke:var(--soft);stroke-dasharray:5 4}\n"
    ".line.thin{stroke-width:1.3}.limit{stroke:var(--bad)}\n"
    ".area{fill:currentColor;stroke:currentColor;stroke-width:1;opacity:.22}"
    ".area.measured{opacity:.2}\n"
    ".fit{fill:#8b6fd6;opacity:.14}\n"
    ".solid{fill:currentColor}.hollow{fill:var(--card);stroke:currentColor;stroke-width:1.5}\n"
    ".c0{color:var(--c0)}.c1{color:#2f7de1}.c2{color:#e69f00}.c3{color:#009e73}.c4{color:#cc79a7}"
    ".c5{color:#7fd0f5}.c6{color:#b4500a}.c7{color:#7c6aa8}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:2px 16px;font-size:13px;color:var(--soft);"
    "margin:0 0 6px}.legend svg{margin-right:5px;vertical-align:-1px}\n"
    ".spark{width:140px;max-width:100%;height:26px;vertical-align:middle}\n"
    ".bars{display:grid;grid-template-columns:fit-content(50%) 1fr max-content;gap:5px 10px;"
    "align-items:center;font-size:13px;margin:10px 0}.bars svg{width:100%;height:14px}\n"
    "@media(max-width:700px){.bars.long{grid-template-columns:1fr max-content;row-gap:0}"
    ".bars.long .name{grid-column:1/-1;margin-top:5px}}\n"
    ".confusion{width:auto}.confusion th,.confusion td{padding:7px 12px;text-align:right;"
    "vertical-align:middle;border:2px solid var(--card);max-width:12em}\n"
    ".confusion th[colspan]{text-align:left;padding-bottom:0}.confusion td{white-space:nowrap}\n"
    ".hit{background:rgba(47,125,225,var(--share))}.miss{background:rgba(225,60,70,var(--share))}"
    "\n";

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
    fprintf(out, "<style>\n%s%s%s</style>\n", colour_styles, page_styles, plot_styles);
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
