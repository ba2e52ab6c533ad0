/* Tables. One that passes the check must then be read to its end, and as its summary says.
 * An input is a table, perhaps after "@" and a letter that chooses the options. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/names.h"
#include "base/times.h"
#include "fuzz.h"
#include "tables/repeats.h"
#include "tables/table.h"

struct tally {
    const struct table_summary *summary;
    uint64_t samples;
};

static bool is_category(void *context, const char *channel)
{
    (void)context;
    return name_equal(channel, "mode");
}

static int count(void *context, size_t column, const struct sample *sample, struct error *err)
{
    (void)err;
    struct tally *tally = context;
    require_sample(sample);
    REQUIRE(column < tally->summary->column_count);
    REQUIRE(sample->time >= tally->summary->first && sample->time <= tally->summary->last);
    tally->samples++;
    return 0;
}

static void read_table(const char *path, const struct table_options *options)
{
    struct error err = {0};
    struct table *table = table_open(path, options, &err);
    if (!table) {
        require_refusal(&err);
        return;
    }
    fuzz_count_accepted();
    struct tally tally = {.summary = table_summary(table)};
    for (size_t i = 0; i < tally.summary->column_count; i++)
        REQUIRE_OK(name_check(tally.summary->columns[i], &err) == 0, err.message);
    REQUIRE_OK(table_read(table, count, &tally, &err) == 0, err.message);
    REQUIRE(tally.samples == tally.summary->samples);
    REQUIRE(text_is_utf8(tally.summary->description, strlen(tally.summary->description)));

    /* Given twice, each of its samples is a repeat. */
    struct repeats *repeats = repeats_count((struct table *[]){table, table}, 2, &err);
    REQUIRE_OK(repeats != NULL, err.message);
    for (size_t i = 0; i < tally.summary->column_count; i++)
        REQUIRE(repeats[1].samples[i] == tally.summary->spans[i].count);
    repeats_free(repeats, 2);
    table_close(table);
}

static struct table_options choose_options(uint8_t letter)
{
    static struct zone *zone;
    struct error err;
    REQUIRE_OK(zone || (zone = zone_load("Europe/Madrid", &err)), err.message);
    switch (letter) {
    case 'z':
        return (struct table_options){.zone = zone, .date_order = DATE_ORDER_DMY};
    case 't':
        return (struct table_options){.time_columns = "day,clock", .decimal_mark = ','};
    case 'e':
        return (struct table_options){.every = 36525 * DAY, .decimal_mark = '.'};
    case 'n':
        return (struct table_options){.name_columns = "tag", .value_columns = "value", .good = "1"};
    case 's':
        return (struct table_options){.has_start = true, .start = 20000 * DAY, .zone = zone};
    case 'd':
        return (struct table_options){.time_digits = TIME_DIGITS_SPREADSHEET};
    case 'u':
        return (struct table_options){.encoding = "windows-1252"};
    default:
        return (struct table_options){.is_category = is_category, .now = 20500 * DAY};
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t skipped = size >= 2 && data[0] == '@' ? 2 : 0;
    const struct table_options options = choose_options(skipped ? data[1] : 0);
    const int file = memfd_create("table", MFD_CLOEXEC);
    REQUIRE(file >= 0 && write(file, data + skipped, size - skipped) == (ssize_t)(size - skipped));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    read_table(path, &options);
    close(file);
    return 0;
}
