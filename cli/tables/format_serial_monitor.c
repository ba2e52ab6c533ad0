/* What a microcontroller prints, as a serial monitor saves it. Each line may start with a stamp:
 * "12:00:00.123 -> " from the Arduino IDE, "12:00:00.123 > " from PlatformIO, or
 * "[2026-01-31 12:00:00.123] " from Tera Term and minicom. Then come either plain values, as in
 * "512,233", or labelled ones, as in "temp:21.5,rh:40" or "Temp: 21.5 C  Humidity = 40 %".
 *
 * A sketch prints decimal points, so a comma is a separator unless semicolons or tabs are. It also
 * prints messages, which are counted and passed over. The first lines vote on the kind of readings,
 * and on how many plain values a line has. */
#include <ctype.h>
#include <string.h>

#include "base/fields.h"
#include "base/names.h"
#include "tables/dates.h"
#include "tables/format.h"
#include "tables/words.h"

#define MOST_VALUES 64
#define TEXT_SIZE 64
#define LINES_TO_VOTE 100
/* As in a table with no header, whose c1 and c2 would be the stamp and the arrow. */
#define FIRST_PLAIN_COLUMN 3

struct printed {
    size_t count, numbers;
    struct {
        char label[TEXT_SIZE], value[TEXT_SIZE];
    } items[MOST_VALUES];
};

struct reader {
    const struct table_options *options;
    struct passed_over *passed;
    struct row_spool *rows;
    size_t voters, labelled_votes, plain_votes[MOST_VALUES + 1];
    size_t width;          /* Of a line of plain values, or 0 if they are labelled. */
    struct printed header; /* Of plain values. */
    bool has_row;
    struct printed row; /* The labels of the row in hand, if it may go on in the next line. */
};

static bool copy_text(char to[TEXT_SIZE], const char *text, size_t length)
{
    for (; length > 0 && isspace((unsigned char)*text); length--)
        text++;
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    if (length >= TEXT_SIZE)
        return false;
    *(char *)mempcpy(to, text, length) = '\0';
    return true;
}

/* Copies the stamp, or "" if there is none, and returns what follows it. */
static const char *split_stamp(const char *line, char time[TEXT_SIZE], bool *has_date)
{
    const bool is_bracketed = *line == '[';
    const char *end = strchr(line, is_bracketed ? ']' : '>');
    struct stamp stamp = {0};
    if (end && (is_bracketed || end[1] == ' ' || !end[1])) {
        const char *start = line + is_bracketed;
        const size_t length = (size_t)(end - start) - (end > start && end[-1] == '-');
        if (copy_text(time, start, length) && strchr(time, ':') && stamp_scan(time, &stamp)) {
            *has_date = stamp.has_date;
            return end + 1 + strspn(end + 1, " \t,;");
        }
    }
    *time = '\0';
    *has_date = false;
    return line;
}

static bool is_reading(const char *text)
{
    char number[QUANTITY_SIZE];
    unsigned marks;
    const enum field_kind kind = field_classify(text, &marks);
    return kind == FIELD_NUMBER || kind == FIELD_GAP || quantity_split(text, number);
}

static bool add_item(struct printed *printed, const char *label, const char *value, size_t length)
{
    if (printed->count == MOST_VALUES ||
        !copy_text(printed->items[printed->count].value, value, length) ||
        !copy_text(printed->items[printed->count].label, label, strlen(label)))
        return false;
    printed->numbers += is_reading(printed->items[printed->count++].value);
    return true;
}

static bool split_plain(const char *text, struct printed *printed)
{
    const char *separator = ";\t,";
    while (*separator && !strchr(text, *separator))
        separator++;
    printed->count = printed->numbers = 0;
    while (*text) {
        const size_t length = (size_t)(strchrnul(text, *separator ? *separator : ' ') - text);
        if (!add_item(printed, "", text, length))
            return false;
        text += length + (text[length] != '\0');
        text += strspn(text, " ");
    }
    return true;
}

/* After "accel:1,2,3", the second and third are accel.2 and accel.3. A word after a number is its
 * unit, unless it is the last before a colon. False for a line with anything else in it. */
static bool split_labelled(const char *text, struct printed *printed)
{
    char label[TEXT_SIZE] = "", word[TEXT_SIZE], next[2 * TEXT_SIZE];
    const char *label_start = NULL;
    int place = 0; /* Of the last value under the label. */
    bool may_be_unit = false;
    printed->count = printed->numbers = 0;
    while (*(text += strspn(text, " \t,;|"))) {
        const size_t length = strcspn(text, " \t,;|:=");
        const char *after = text + length + strspn(text + length, " ");
        const bool wants_value = *label && place == 0;
        if (*after == ':' || *after == '=') {
            const char *start = label_start ? label_start : text;
            if (wants_value || !copy_text(label, start, (size_t)(after - start)) || !*label)
                return false;
            label_start = NULL;
            place = 0;
            text = after + 1;
            continue;
        }
        if (!copy_text(word, text, length))
            return false;
        if (wants_value || (*label && !label_start && is_reading(word))) {
            snprintf(next, sizeof next, "%s", label);
            if (++place > 1)
                text_append(next, sizeof next, ".%d", place);
            if (!add_item(printed, next, word, strlen(word)))
                return false;
            may_be_unit = text[length] == ' ';
        } else if (may_be_unit && (word_is_unit(word) || !*after || strchr(",;|\t", *after))) {
            may_be_unit = false;
        } else if (!label_start) {
            label_start = text;
            may_be_unit = false;
        }
        text += length;
    }
    return printed->numbers > 0 && !label_start;
}

/* With no stamp, only the Serial Plotter's own form is claimed. */
static bool claims(const char *line)
{
    char time[TEXT_SIZE];
    bool has_date;
    struct printed printed;
    if (split_stamp(line, time, &has_date) != line)
        return true;
    return isalpha((unsigned char)*line) && !strstr(line, ": ") && !strchr(line, '=') &&
           split_labelled(line, &printed) && printed.numbers == printed.count &&
           !strchr(printed.items[printed.count - 1].label, '.');
}

static bool is_plain_row(const struct printed *printed)
{
    return printed->numbers > 0 && 2 * printed->numbers >= printed->count;
}

static int vote(void *context, const struct line *line, struct error *err)
{
    (void)err;
    struct reader *reader = context;
    char time[TEXT_SIZE];
    bool has_date;
    struct printed printed;
    const char *text = split_stamp(line->text, time, &has_date);
    if (split_labelled(text, &printed))
        reader->labelled_votes++;
    else if (split_plain(text, &printed) && is_plain_row(&printed))
        reader->plain_votes[printed.count]++;
    return ++reader->voters == LINES_TO_VOTE;
}

/* A tie goes to the longer line, since the other may have been cut. */
static void count_votes(struct reader *reader)
{
    size_t most = reader->labelled_votes + 1;
    for (size_t width = 1; width <= MOST_VALUES; width++) {
        if (reader->plain_votes[width] >= most) {
            most = reader->plain_votes[width];
            reader->width = width;
        }
    }
}

static bool has_label(const struct printed *printed, size_t count, const char *label)
{
    for (size_t i = 0; i < count; i++)
        if (name_equal(printed->items[i].label, label))
            return true;
    return false;
}

/* With no time to go by, a row lasts until one of its labels comes again. */
static int put_row(struct reader *reader, const struct line *line, const char *time,
                   const struct printed *printed, struct error *err)
{
    struct printed *row = &reader->row;
    bool is_new = *time || !reader->has_row || row->count + printed->count > MOST_VALUES;
    for (size_t i = 0; i < printed->count; i++) {
        const char *label = printed->items[i].label;
        if (has_label(printed, i, label))
            return line_error(err, line->number, "two values are named \"%s\"; rename one", label);
        is_new = is_new || has_label(row, row->count, label);
    }
    if (is_new) {
        row_spool_start(reader->rows, line->number);
        row->count = 0;
    }
    if (*time)
        row_spool_put(reader->rows, "stamp", time);
    for (size_t i = 0; i < printed->count; i++) {
        row_spool_put(reader->rows, printed->items[i].label, printed->items[i].value);
        row->items[row->count++] = printed->items[i];
    }
    reader->has_row = true;
    return 0;
}

/* Names the values. Returns 1 for a row, 0 for a line that is passed over, or -1. */
static int take_plain(struct reader *reader, const struct line *line, const char *text,
                      struct printed *printed, struct error *err)
{
    const bool is_split = split_plain(text, printed);
    const bool fits = is_split && printed->count == reader->width;
    /* "Starting sensors" is no header. */
    if (fits && printed->numbers == 0 && !reader->has_row && strpbrk(text, ",;\t")) {
        reader->header = *printed;
        return 0;
    }
    if (!is_split || !(fits ? is_plain_row(printed) : printed->numbers == printed->count)) {
        line_count_add(&reader->passed->notes, line->number);
        return 0;
    }
    if (!fits && reader->has_row && !line->may_be_cut)
        return line_error(
            err, line->number,
            "the line has %zu values, but the others have %zu; correct it or remove it",
            printed->count, reader->width);
    if (!fits) { /* A monitor also opens in the middle of a line. */
        line_count_add(&reader->passed->half_written, line->number);
        return 0;
    }
    for (size_t i = 0; i < printed->count; i++) {
        if (reader->header.count > 0 && *reader->header.items[i].value)
            memcpy(printed->items[i].label, reader->header.items[i].value, TEXT_SIZE);
        else
            snprintf(printed->items[i].label, TEXT_SIZE, "c%zu", FIRST_PLAIN_COLUMN + i);
    }
    return 1;
}

static int read_line(void *context, const struct line *line, struct error *err)
{
    struct reader *reader = context;
    char time[TEXT_SIZE];
    bool has_date;
    struct printed printed;
    const char *text = split_stamp(line->text, time, &has_date);
    if (!has_date && reader->options->every)
        *time = '\0';
    if (!*text)
        return 0;
    if (reader->width > 0) {
        const int status = take_plain(reader, line, text, &printed, err);
        if (status <= 0)
            return status;
    } else if (!split_labelled(text, &printed)) {
        line_count_add(&reader->passed->notes, line->number);
        return 0;
    }
    return put_row(reader, line, time, &printed, err);
}

static int read_file(const struct line_source *source, const struct table_options *options,
                     struct row_spool *rows, struct error *err)
{
    struct reader reader = {.options = options, .passed = source->passed, .rows = rows};
    if (text_lines_walk(source, vote, &reader, err) < 0)
        return -1;
    count_votes(&reader);
    *source->passed = (struct passed_over){0};
    return text_lines_walk(source, read_line, &reader, err);
}

const struct format serial_monitor_format = {
    .name = "a serial monitor's log", .claims = claims, .read = read_file};
