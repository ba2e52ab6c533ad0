#include "publish/page.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "model/score.h"
#include "publish/page_model.h"
#include "publish/page_monitor.h"
#include "publish/page_waveform.h"
#include "publish/problems.h"
#include "report/chart.h"
#include "report/html.h"

#define REFRESH_SECONDS 15
#define MOST_PROBLEMS 12

/* Of a channel's sparkline. */
#define SPARK_SAMPLES 1000
#define MOST_WORDS 8
#define GAP_IN_SPACINGS 5

/* On a model's own page, those of other models are left out. */
static void write_problems(FILE *out, const struct status *status)
{
    struct problems problems = problems_find(status);
    const char *lead = "p class='lead good'";
    if (problems.totals[PROBLEM_ERROR] > 0)
        lead = "p class='lead bad'";
    else if (problems.totals[PROBLEM_WARNING] > 0)
        lead = "p class='lead warn'";
    html_element(out, lead, "%s", problems.summary);

    size_t count = 0;
    fputs("<ul class='problems'>", out);
    for (size_t i = 0; i < problems.count; i++) {
        const struct problem *problem = &problems.items[i];
        if (status->page.only && problem->model && problem->model != status->page.only)
            continue;
        if (++count <= MOST_PROBLEMS)
            html_element(out, problem->level == PROBLEM_ERROR ? "li class='bad'" : "li", "%s",
                         problem->message);
    }
    if (count > MOST_PROBLEMS)
        html_element(out, "li", "And %zu more. Each model's page has its own.",
                     count - MOST_PROBLEMS);
    fputs("</ul>\n", out);
    problems_free(&problems);
}

static void write_next_steps(FILE *out, const struct status *status)
{
    const bool has_samples = status->samples > 0, has_models = status->model_count > 0;
    if (has_samples && has_models)
        return;
    fputs("<section><h2>What to do next</h2>", out);
    if (!has_samples)
        fputs("<p>Send some samples: a file of history, or single values. For live sensors, add an "
              "<code>[mqtt NAME]</code> or a <code>[sysfs]</code> section to tanhd.ini.</p>"
              "<pre>tanhctl import history.csv\ntanhctl write flow=3.5 level=0.8</pre>",
              out);
    if (!has_models)
        fputs("<p>Say in tanhd.ini which channel to predict from which, and run <code>tanhctl "
              "reload</code>.</p>"
              "<pre>[model level]\ninputs = flow, pressure\ntarget = level\nstep = 1m</pre>"
              "<p>Or say which channels to watch, for an alarm when the machine changes.</p>"
              "<pre>[monitor pump]\nchannels = flow, pressure, level\nstep = 1m</pre>",
              out);
    fputs("<p>A model trains by itself once it has enough rows, and its plots appear "
          "here.</p></section>\n",
          out);
}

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
    if (sample->kind == SAMPLE_WORD)
        spark->values[spark->count] = level_of(spark, sample->word);
    else
        spark->values[spark->count] = sample->kind == SAMPLE_NUMBER ? sample->number : NAN;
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

static void write_spark(FILE *out, struct store_reader *reader, const char *channel,
                        struct spark *spark)
{
    const struct sample_source source = store_reader_source(reader);
    struct error err;
    spark->count = spark->word_count = 0;
    if (source.scan(source.context, channel, INT64_MIN, INT64_MAX, take_sample, spark, &err)) {
        html_element(out, "span class='bad'", "%s", err.message);
        return;
    }
    if (spark->count < 2)
        return;
    const struct plot_span span = {spark->times[spark->count - 1], spark->times[0]};
    plot_trace_init(&spark->trace, plot_grid_over(span, PLOT_SPARK_COLUMNS), longest_pause(spark));
    for (size_t i = 0; i < spark->count; i++)
        plot_trace_add(&spark->trace, spark->times[i], spark->values[i]);
    plot_sparkline_draw(out, &spark->trace);
    char text[UNITS_TEXT_SIZE];
    html_element(out, "span class='note wide'", " over %s",
                 duration_format_rounded(time_add(span.to, -span.from), text));
}

/* The result need not be `text`. */
static const char *format_newest(const struct channel_status *channel, char text[HTML_FIGURE_SIZE])
{
    if (channel->count == 0)
        return "no samples";
    if (channel->newest.kind == SAMPLE_NUMBER)
        return html_number(channel->newest.number, text);
    return channel->newest.kind == SAMPLE_WORD ? channel->newest.word : "a gap";
}

static void write_page_link(FILE *out, const struct page_status *page, size_t number,
                            const char *words)
{
    fputs(" <a ", out);
    page_range_write_href(out, page->range, page->only ? page->only->name : NULL, number + 1);
    fprintf(out, ">%s</a>", words);
}

static void write_channels(FILE *out, const struct status *status, struct store_reader *reader)
{
    const struct page_status *page = &status->page;
    if (page->pages == 0)
        return;
    fprintf(out,
            "<section id='channels'><h2>%s</h2><div class='scroll'><table class='channels'><tr>"
            "<th>Channel</th><th class='number'>Value</th><th class='number'>Age</th>"
            "<th class='number wide'>Samples</th><th class='trend'>Lately</th></tr>\n",
            page->only ? "Its channels" : "Channels");
    struct spark *spark = malloc(sizeof *spark);
    for (size_t i = 0; i < page->channel_count; i++) {
        const struct channel_status *channel = &page->channels[i];
        const int64_t time = channel->count > 0 ? channel->newest.time : STATUS_NO_TIME;
        char text[STATUS_AGE_SIZE];
        fputs("<tr>", out);
        html_element(out, "td class='name'", "%s", channel->name);
        html_element(out, "td class='number'", "%.20s", format_newest(channel, text));
        html_element(out, "td class='number'", "%s", status_format_age(status, time, text));
        html_element(out, "td class='number wide'", "%s", html_count(channel->count, text));
        fputs("<td class='trend'>", out);
        if (reader && spark)
            write_spark(out, reader, channel->name, spark);
        fputs("</td></tr>\n", out);
    }
    free(spark);
    fputs("</table></div><p class='note'>As stored, before any channel's rules.", out);
    if (page->pages > 1)
        fprintf(out, " Page %zu of %zu.", page->number + 1, page->pages);
    if (page->number > 0)
        write_page_link(out, page, page->number - 1, "Previous");
    if (page->number + 1 < page->pages)
        write_page_link(out, page, page->number + 1, "Next");
    fputs("</p></section>\n", out);
}

static void write_source(FILE *out, const struct status *status, const struct source_status *source)
{
    const int64_t last_sample = source->samples > 0 ? source->last_sample : STATUS_NO_TIME;
    char text[HTML_FIGURE_SIZE], age[STATUS_AGE_SIZE];
    fputs("<tr>", out);
    html_element(out, "td", "%s", source->name);
    fputs("<td class='name'>", out);
    html_element(out, source->state == SOURCE_FAILED ? "span class='bad'" : "span", "%s: %s",
                 source_state_names[source->state], source->detail);
    if (source->rejected.count > 0)
        html_element(out, "p class='note warn'", "%s rejected; the last %s: %s",
                     html_count((int64_t)source->rejected.count, text),
                     status_format_age(status, source->rejected.time, age),
                     source->rejected.message);
    fputs("</td>", out);
    html_element(out, "td class='number'", "%s", html_count((int64_t)source->samples, text));
    html_element(out, "td class='number wide'", "%s", status_format_age(status, last_sample, age));
    fputs("</tr>\n", out);
}

static void write_store(FILE *out, const struct status *status)
{
    const struct store_status *store = &status->store;
    char figure[HTML_FIGURE_SIZE], text[HTML_FIGURE_SIZE], remark[2 * HTML_FIGURE_SIZE];
    fputs("<section><h2>Store and sources</h2><div class='tiles'>", out);
    snprintf(remark, sizeof remark, "of %s channels", html_count(status->channels, text));
    html_tile(out, "Samples", html_count(status->samples, figure), remark);
    snprintf(remark, sizeof remark, "of at most %s", size_format(store->max_size, text));
    html_tile(out, "Size", size_format(store->bytes, figure), remark);
    html_tile(out, "Disk", size_format(store->disk_free, figure), "free");
    html_tile(out, "Pruned", html_count(store->pruned, figure), "old samples, since the start");
    fputs("</div><h3>Sources</h3><div class='scroll'><table><tr><th>Source</th><th>State</th>"
          "<th class='number'>Samples</th><th class='number wide'>The last</th></tr>\n",
          out);
    for (size_t i = 0; i < status->source_count; i++)
        write_source(out, status, &status->sources[i]);
    fputs("</table></div></section>\n", out);
}

static bool has_open_alarm(const struct status *status)
{
    for (size_t i = 0; i < status->model_count; i++)
        if (status->models[i].monitor.alarm)
            return true;
    return false;
}

void page_write(FILE *out, const struct status *status)
{
    struct error err;
    struct store_reader *reader = store_reader_open(status->store.folder, &err);
    char text[HTML_FIGURE_SIZE];
    html_begin(out, has_open_alarm(status) ? "Alarm – tanhd" : "tanhd", REFRESH_SECONDS);
    fputs(status->page.only ? "<h1><a href='?'>tanhd</a></h1>" : "<h1>tanhd</h1>", out);
    html_element(out, "p class='note'", "Release %s, at %s. Times are in UTC.", TANHD_VERSION,
                 html_time(status->time - status->time % SECOND, text));
    page_monitor_write_open_alarms(out, status);
    write_problems(out, status);
    if (!reader)
        html_element(out, "p class='lead bad'", "There are no plots: %s", err.message);
    write_next_steps(out, status);
    page_models_write(out, status, reader);
    page_waveforms_write(out, status);
    write_channels(out, status, reader);
    write_store(out, status);
    html_end(out);
    store_reader_close(reader);
}
