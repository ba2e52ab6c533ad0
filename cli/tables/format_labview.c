/* LabVIEW's measurement files (.lvm). After the file's own header come segments. Each has lines of
 * settings, with a field for each column, then the names, which start with X_Value, and then rows.
 *
 * A reading's time is its column's Date and Time, plus its X less X0. X is in the nearest X_Value
 * column to the left. Where that is empty, the rows are Delta_X apart. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/names.h"
#include "base/units.h"
#include "tables/dates.h"
#include "tables/format.h"

#define SIGNATURE "LabVIEW Measurement"
/* An absolute X counts seconds from 1904, in UTC. */
#define SECONDS_FROM_1904 2082844800.0

enum setting {
    SETTING_DATE,
    SETTING_TIME,
    SETTING_X0,
    SETTING_DELTA_X,
    SETTING_DIMENSION,
    SETTING_NAMES,
    SETTINGS,
};

static const char *const keys[SETTINGS] = {"Date",    "Time",        "X0",
                                           "Delta_X", "X_Dimension", "X_Value"};

struct reader {
    struct passed_over *passed;
    struct row_spool *rows;
    char delimiter;
    struct record *settings[SETTINGS]; /* The latest of each, or NULL. */
    uint64_t row;                      /* Within the segment. */
};

static bool claims(const char *line)
{
    return strncmp(line, SIGNATURE, strlen(SIGNATURE)) == 0;
}

static int note_delimiter(void *context, const struct line *line, struct error *err)
{
    (void)err;
    struct reader *reader = context;
    const size_t length = strlen(keys[SETTING_NAMES]);
    if (strncmp(line->text, keys[SETTING_NAMES], length) != 0 || !line->text[length])
        return 0;
    reader->delimiter = line->text[length];
    return 1;
}

/* Settings start in the second field, so they stand over the columns of values. The file's own
 * header has one for all. */
static const char *setting_of(const struct reader *reader, enum setting setting, size_t column)
{
    const struct record *record = reader->settings[setting];
    if (!record)
        return "";
    return record_text(record, *record_text(record, column) ? column : 1);
}

/* LabVIEW never groups thousands, so a comma is a decimal mark. */
static bool scan_number(const char *text, double *number)
{
    return field_to_number(text, strchr(text, ',') ? ',' : '.', number) && isfinite(*number);
}

/* Writes the time with no zone, unless it is absolute: LabVIEW logs the computer's local time. */
static int find_time(const struct reader *reader, const struct record *row, size_t x_column,
                     size_t column, char text[TIME_TEXT_SIZE], struct error *err)
{
    const char *dimension = setting_of(reader, SETTING_DIMENSION, column);
    if (*dimension && !name_equal(dimension, "Time"))
        return line_error(err, row->line, "its X_Dimension is not Time");
    double x, x0, delta;
    if (!scan_number(setting_of(reader, SETTING_X0, column), &x0))
        x0 = 0;
    const char *x_text = record_text(row, x_column);
    if (!*x_text && scan_number(setting_of(reader, SETTING_DELTA_X, column), &delta))
        x = x0 + (double)reader->row * delta;
    else if (!scan_number(x_text, &x))
        return line_error(err, row->line, "its X_Value is no number");

    int64_t time;
    if (x > SECONDS_FROM_1904) {
        if (time_from_seconds(x - SECONDS_FROM_1904, &time, err) < 0)
            return line_error(err, row->line, "its X_Value is out of range");
        time_format(time, text);
        return 0;
    }
    struct stamp stamp = {0};
    if (!stamp_scan(setting_of(reader, SETTING_DATE, column), &stamp) || stamp.may_swap ||
        !stamp_scan(setting_of(reader, SETTING_TIME, column), &stamp) ||
        !time_from_civil(&stamp.civil, &time))
        return line_error(err, row->line,
                          "no Date such as 2026/01/31 and Time such as 12:00:00 stand above it");
    if (!(fabs(x - x0) < SECONDS_FROM_1904))
        return line_error(err, row->line, "its X_Value is out of range");
    time_format(time_add(time, llround((x - x0) * (double)SECOND)), text);
    text[strlen(text) - 1] = '\0';
    return 0;
}

static int read_row(struct reader *reader, const struct record *row, struct error *err)
{
    const struct record *names = reader->settings[SETTING_NAMES];
    size_t x_column = 0;
    for (size_t column = 1; column < row->used; column++) {
        const char *name = record_text(names, column);
        const char *value = row->fields[column].text;
        char time[TIME_TEXT_SIZE], plain[UNITS_TEXT_SIZE];
        double number;
        if (strcmp(name, keys[SETTING_NAMES]) == 0) {
            x_column = column;
            continue;
        }
        if (strcmp(name, "Comment") == 0)
            break;
        if (!*value)
            continue;
        if (!*name)
            return line_error(err, row->line, "the row has more fields than there are names");
        if (find_time(reader, row, x_column, column, time, err) < 0)
            return -1;
        row_spool_add_reading(reader->rows, row->line, time, name,
                              scan_number(value, &number) ? number_format(number, plain) : value);
    }
    reader->row++;
    return 0;
}

/* Two channels of one name would be mixed. */
static int check_names(const struct record *names, struct error *err)
{
    for (size_t i = 1; i < names->used; i++) {
        const char *name = names->fields[i].text;
        for (size_t k = 1; k < i && strcmp(name, keys[SETTING_NAMES]) != 0; k++)
            if (*name && name_equal(name, names->fields[k].text))
                return line_error(err, names->line, "two columns are named \"%.80s\"; rename one",
                                  name);
    }
    return 0;
}

static int read_record(void *context, struct record *record, struct error *err)
{
    struct reader *reader = context;
    const char *first = record->fields[0].text;
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        if (strcmp(first, keys[setting]) != 0)
            continue;
        free(reader->settings[setting]);
        reader->settings[setting] = record_copy(record);
        reader->row = 0;
        if (!reader->settings[setting])
            return error_no_memory(err);
        return setting == SETTING_NAMES ? check_names(record, err) : 0;
    }
    const struct record *names = reader->settings[SETTING_NAMES];
    if (!names || (*first && !strchr("0123456789+-", *first)))
        return 0;
    if (record->may_be_cut && record->count + 1 < names->used) {
        line_count_add(&reader->passed->half_written, record->line);
        return 0;
    }
    return read_row(reader, record, err);
}

static int read_file(const struct line_source *source, const struct table_options *options,
                     struct row_spool *rows, struct error *err)
{
    (void)options;
    struct reader reader = {.passed = source->passed, .rows = rows, .delimiter = '\t'};
    int result = text_lines_walk(source, note_delimiter, &reader, err);
    *source->passed = (struct passed_over){0};
    if (result == 0)
        result = records_walk(source, reader.delimiter, read_record, &reader, err);
    for (enum setting setting = 0; setting < SETTINGS; setting++)
        free(reader.settings[setting]);
    return result;
}

const struct format labview_format = {.name = "a LabVIEW measurement file",
                                      .claims = claims,
                                      .has_signature = true,
                                      .names_channels = true,
                                      .read = read_file};
