/* The status page's table of channels. */
#include <math.h>
#include <stdlib.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "model/score.h"
#include "publish/page_parts.h"
#include "report/chart.h"

#define SPARK_SAMPLES 1000
#define MOST_WORDS 8
#define GAP_IN_SPACINGS 5

/* A channel's newest samples, newest first. A word is drawn as a level of its own. */
struct spark {
    size_t count;
    int64_t times[SPARK_SAMPLES];
    double values[SPARK_SAMPLES];
    char words[MOST_WORDS][NAME_SIZE];
    size_t word_count;
    struct plot_trace trace;
};

static double level_of(struct spark *spark, const char *word)
{
    size_t level = 0;
    while (level < spark->word_count && !name_equal(spark->words[level], word))
        level++;
    if (level == spark->word_count && level < MOST_WORDS)
        snprintf(spark->words[spark->word_count++], NAME_SIZE, "%s", word);
    return (double)level;
}

static bool take_sample(void *context, const struct sample *sample)
{
    struct spark *spark = context;
    spark->times[spark->count] = sample->time;
    spark->values[spark->count] = sample->kind == SAMPLE_NUMBER ? sample->number
                                  : sample->kind == SAMPLE_WORD ? level_of(spark, sample->word)
                                                                : NAN;
    return ++spark->count < SPARK_SAMPLES;
}

/* The line breaks where the channel was silent for much longer than usual. */
static int64_t longest_pause(const struct spark *spark)
{
    double pauses[SPARK_SAMPLES] = {0};
    for (size_t i = 1; i < spark->count; i++)
        pauses[i] = (double)time_add(spark->times[i - 1], -spark->times[i]);
    score_sort(pauses, spark->count);
    return (int64_t)fmin(GAP_IN_SPACINGS * pauses[spark->count / 2], 1e18);
}

static void write_spark(const struct sheet *sheet, const char *channel, struct spark *spark)
{
    const struct sample_source source = store_reader_source(sheet->reader);
    struct error err;
    spark->count = spark->word_count = 0;
    if (source.scan(source.context, channel, INT64_MIN, INT64_MAX, take_sample, spark, &err)) {
        html_element(sheet->out, "span class='bad'", "%s", err.message);
        return;
    }
    if (spark->count < 2)
        return;
    const struct plot_span span = {spark->times[spark->count - 1], spark->times[0]};
    plot_trace_init(&spark->trace, plot_grid_over(span, PLOT_SPARK_COLUMNS), longest_pause(spark));
    for (size_t i = 0; i < spark->count; i++)
        plot_trace_add(&spark->trace, spark->times[i], spark->values[i]);
    plot_sparkline_draw(sheet->out, &spark->trace);
    char text[UNITS_TEXT_SIZE];
    html_element(sheet->out, "span class='note wide'", " over %s",
                 duration_format_rounded(time_add(span.to, -span.from), text));
}

static void write_channel(const struct sheet *sheet, const json_t *channel, struct spark *spark)
{
    FILE *out = sheet->out;
    const json_t *value = value_at(channel, "value");
    char text[SHEET_AGE_SIZE];
    fputs("<tr>", out);
    html_element(out, "td class='name'", "%s", text_at(channel, "name"));
    html_element(out, "td class='number'", "%.20s",
                 !value                  ? "no samples"
                 : json_is_null(value)   ? "a gap"
                 : json_is_string(value) ? json_string_value(value)
                                         : html_number(json_number_value(value), text));
    html_element(out, "td class='number'", "%s", sheet_age(sheet, channel, "time", text));
    html_element(out, "td class='number wide'", "%s",
                 html_count(integer_at(channel, "count"), text));
    fputs("<td class='trend'>", out);
    if (sheet->reader && spark)
        write_spark(sheet, text_at(channel, "name"), spark);
    fputs("</td></tr>\n", out);
}

static void write_page_link(const struct sheet *sheet, size_t page, const char *words)
{
    const struct snapshot *snapshot = sheet->snapshot;
    fprintf(sheet->out, " <a href='?page=%zu", page + 1);
    if (snapshot->is_of_one_model) {
        fputs("&amp;model=", sheet->out);
        html_query_value(sheet->out, json_object_iter_key(json_object_iter(snapshot->journals)));
    }
    fprintf(sheet->out, "#channels'>%s</a>", words);
}

void sheet_write_channels(const struct sheet *sheet)
{
    const struct snapshot *snapshot = sheet->snapshot;
    FILE *out = sheet->out;
    if (snapshot->pages == 0)
        return;
    fprintf(out,
            "<section id='channels'><h2>%s</h2><div class='scroll'><table class='channels'><tr>"
            "<th>Channel</th><th class='number'>Value</th><th class='number'>Age</th>"
            "<th class='number wide'>Samples</th><th class='trend'>Lately</th></tr>\n",
            snapshot->is_of_one_model ? "Its channels" : "Channels");
    struct spark *spark = malloc(sizeof *spark);
    for (size_t i = 0; i < json_array_size(snapshot->channels); i++)
        write_channel(sheet, json_array_get(snapshot->channels, i), spark);
    free(spark);
    fputs("</table></div><p class='note'>As stored, before any channel's rules.", out);
    if (snapshot->pages > 1)
        fprintf(out, " Page %zu of %zu.", snapshot->page + 1, snapshot->pages);
    if (snapshot->page > 0)
        write_page_link(sheet, snapshot->page - 1, "Previous");
    if (snapshot->page + 1 < snapshot->pages)
        write_page_link(sheet, snapshot->page + 1, "Next");
    fputs("</p></section>\n", out);
}
