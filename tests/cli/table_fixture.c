#include "table_fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"

const struct table_options no_options;
const struct table_options hourly = {.every = HOUR};
char table_path[] = "/tmp/tanhd-table-XXXXXX";

struct listing {
    const struct table_summary *summary;
    int64_t time;
    uint64_t count;
    FILE *out;
};

static int list_sample(void *context, size_t column, const struct sample *sample, struct error *err)
{
    (void)err;
    struct listing *listing = context;
    char text[UNITS_TEXT_SIZE];
    if (listing->count++ == 0 || sample->time != listing->time)
        fprintf(listing->out, "%s%s", listing->count > 1 ? " " : "",
                time_format(sample->time, text));
    listing->time = sample->time;
    const char *value = sample->kind == SAMPLE_WORD ? sample->word : "gap";
    fprintf(listing->out, " %s=%s", listing->summary->columns[column],
            sample->kind == SAMPLE_NUMBER ? number_format(sample->number, text) : value);
    return 0;
}

void write_file(const char *mode, const char *text)
{
    FILE *file = fopen(table_path, mode);
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

struct table *open_text(const char *text, const struct table_options *options)
{
    struct error err;
    write_file("w", text);
    struct table *table = table_open(table_path, options, &err);
    if (!table)
        fail_msg("%.300s\nwas refused: %s", text, err.message);
    return table;
}

char *list_table(struct table *table)
{
    char *text;
    size_t size;
    struct error err;
    struct listing listing = {.summary = table_summary(table), .out = open_memstream(&text, &size)};
    expect_success(table_read(table, list_sample, &listing, &err), &err);
    fclose(listing.out);
    assert_int_equal(listing.count, listing.summary->samples);
    table_close(table);
    return text;
}

void expect_samples(const char *text, const struct table_options *options, const char *want)
{
    char *got = list_table(open_text(text, options));
    if (strcmp(got, want) != 0)
        fail_msg("%s\ngave %s\n not %s", text, got, want);
    free(got);
}

void expect_refusal(const char *text, const struct table_options *options, const char *want)
{
    struct error err;
    write_file("w", text);
    if (table_open(table_path, options, &err))
        fail_msg("this was taken:\n%.300s", text);
    expect_text_has(err.message, table_path);
    expect_text_has(err.message, want);
}

void expect_description(const char *text, const struct table_options *options, const char *want)
{
    struct table *table = open_text(text, options);
    expect_text_has(table_summary(table)->description, want);
    table_close(table);
}

int make_file(void **state)
{
    (void)state;
    return close(mkstemp(table_path));
}

int remove_file(void **state)
{
    (void)state;
    return unlink(table_path);
}
