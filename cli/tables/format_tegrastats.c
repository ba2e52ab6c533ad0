/* The log of a Jetson's tegrastats. Since JetPack 5, each line starts with the local time:
 *
 *     01-31-2026 12:00:00 RAM 2100/7620MB CPU [9%@1510,off] GR3D_FREQ 60% cpu@46.5C VDD_IN
 * 61mW/60mW
 *
 * Channels get the names and units that [sysfs] gives the same sensors, so that a model learned
 * from a log goes on with live readings. Clock speeds, totals and running averages are left out. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "tables/format.h"

#define LABEL_SIZE 64
#define NO_TEMPERATURE (-256) /* What a zone shows while its hardware is off. */

struct reader {
    struct passed_over *passed;
    struct row_spool *rows;
};

/* Where the readings start, or NULL. */
static const char *find_readings(const char *line)
{
    const char *ram = strstr(line, "RAM ");
    double used;
    const char *end = ram ? number_scan_short(ram + strlen("RAM "), &used) : NULL;
    return end && *end == '/' && strstr(end, "MB ") && strstr(end, "CPU [") ? ram : NULL;
}

static bool claims(const char *line)
{
    return find_readings(line) != NULL;
}

static void put_time(struct row_spool *rows, const char *start, const char *end)
{
    start += strspn(start, "[");
    while (end > start && strchr(" \t],:", end[-1]))
        end--;
    char text[LABEL_SIZE];
    const int length = end - start < 40 ? (int)(end - start) : 40;
    /* Its month comes first in every locale. */
    if (length > 10 && start[2] == '-' && start[5] == '-')
        snprintf(text, sizeof text, "%.4s-%.5s%.*s", start + 6, start, length - 10, start + 10);
    else
        snprintf(text, sizeof text, "%.*s", length, start);
    if (length > 0)
        row_spool_put(rows, ROW_SPOOL_TIME, text);
}

static void put(struct row_spool *rows, const char *group, const char *label, double number)
{
    char channel[2 * LABEL_SIZE];
    snprintf(channel, sizeof channel, "board.%s.%.*s", group, LABEL_SIZE, label);
    for (char *c = channel; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) || strchr(".-", *c) ? tolower((unsigned char)*c)
                                                                   : '_');
    if (strcmp(group, "thermal") == 0 && number == NO_TEMPERATURE)
        row_spool_put(rows, channel, "null");
    else
        row_spool_put_number(rows, channel, number);
}

/* "[9%@1510,off]". The whole load is the mean of the cores that are on, as in /proc/stat. */
static void put_cores(struct row_spool *rows, const char *list)
{
    double sum = 0, load;
    int count = 0;
    if (!strchr(list, ']'))
        return;
    for (int core = 0; list; list = strchr(list + 1, ','), core++) {
        const char *end = number_scan_short(list + 1, &load);
        if (!end || *end != '%')
            continue;
        char label[LABEL_SIZE];
        snprintf(label, sizeof label, "cpu%d", core);
        put(rows, "load", label, load);
        sum += load;
        count++;
    }
    if (count > 0)
        put(rows, "load", "cpu", sum / count);
}

/* "cpu@46.5C". The PMIC's zone shows a constant. */
static void put_temperature(struct row_spool *rows, char *word)
{
    char *at = strchr(word, '@');
    double degrees;
    const char *end = at ? number_scan_short(at + 1, &degrees) : NULL;
    if (!end || strcmp(end, "C") != 0 || strncasecmp(word, "pmic", strlen("pmic")) == 0)
        return;
    *at = '\0';
    put(rows, "thermal", word, degrees);
}

/* Each number is followed by its unit or a slash, so one that was cut short is not taken. */
static void put_pair(struct row_spool *rows, const char *label, const char *value)
{
    double number;
    const char *end = number_scan_short(value, &number);
    if (strcmp(label, "CPU") == 0 && *value == '[')
        put_cores(rows, value);
    if (!end || !isupper((unsigned char)*label))
        return;
    if (*end == '%' && (strcmp(label, "GR3D_FREQ") == 0 || strcmp(label, "GR3D") == 0))
        put(rows, "load", "gpu", number);
    else if (*end == '%' && (strcmp(label, "EMC_FREQ") == 0 || strcmp(label, "EMC") == 0))
        put(rows, "load", "emc", number);
    else if (*end == '/' && (strcmp(label, "RAM") == 0 || strcmp(label, "SWAP") == 0))
        put(rows, "memory", label, number);
    else if ((*end == '/' || strncmp(end, "mW", 2) == 0) && strcmp(label, "IRAM") != 0 &&
             strcmp(label, "NC") != 0)
        put(rows, "power", label, number / 1000);
}

static int read_line(void *context, const struct line *line, struct error *err)
{
    (void)err;
    const struct reader *reader = context;
    const char *readings = find_readings(line->text);
    if (!readings) {
        line_count_add(line->may_be_cut ? &reader->passed->half_written : &reader->passed->notes,
                       line->number);
        return 0;
    }
    row_spool_start(reader->rows, line->number);
    put_time(reader->rows, line->text, readings);
    const char *label = "";
    char *rest;
    for (char *word = strtok_r(line->text + (readings - line->text), " \t", &rest); word;
         word = strtok_r(NULL, " \t", &rest)) {
        put_pair(reader->rows, label, word);
        put_temperature(reader->rows, word);
        label = word;
    }
    return 0;
}

static int read_file(const struct line_source *source, const struct table_options *options,
                     struct row_spool *rows, struct error *err)
{
    (void)options;
    return text_lines_walk(source, read_line, &(struct reader){source->passed, rows}, err);
}

const struct format tegrastats_format = {
    .name = "a tegrastats log", .claims = claims, .read = read_file};
