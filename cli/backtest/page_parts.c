#include "backtest/page_parts.h"

#include "base/units.h"
#include "report/html.h"

#define MOST_LISTED 24  /* Inputs, lags or files. */
#define MOST_ROUNDS 100 /* In each table. */

static void write_round(FILE *out, const struct round_report *round)
{
    const enum verdict_outcome outcome = round->verdict.outcome;
    char text[HTML_FIGURE_SIZE];
    fputs("<tr>", out);
    html_element(out, "td class='time'", "%s", html_time(round->time, text));
    html_element(out, "td class='wide'", "%s", round->cause);
    html_element(out, "td class='number wide'", "%s",
                 round->rows > 0 ? html_count(round->rows, text) : "");
    html_element(out, "td class='number'", "v%lld", (long long)round->version);
    fputs("<td>", out);
    if (outcome == VERDICT_ROLLED_BACK)
        html_element(out, "span class='bad'", "rolled back");
    else
        html_element(out, outcome == VERDICT_PROMOTED ? "span class='good'" : "span class='warn'",
                     "%s", verdict_names[outcome]);
    html_textf(out, ": %s", round->verdict.reason);
    fputs("</td></tr>\n", out);
}

static void write_history(FILE *out, const struct round_report *history, size_t total,
                          bool with_promotions)
{
    size_t count = 0;
    for (size_t i = 0; i < total; i++)
        count += with_promotions || history[i].verdict.outcome != VERDICT_PROMOTED;
    if (count == 0)
        return;
    fprintf(out, "<details><summary>%s", with_promotions ? "All verdicts" : "Only the setbacks");
    if (count > MOST_ROUNDS)
        fprintf(out, ": the last %d", MOST_ROUNDS);
    fputs("</summary><div class='scroll'><table>\n<tr><th>Time</th><th class='wide'>Cause</th>"
          "<th class='number wide'>Rows</th><th class='number'>Serving</th><th>Verdict</th></tr>\n",
          out);
    for (size_t i = 0; i < total; i++)
        if ((with_promotions || history[i].verdict.outcome != VERDICT_PROMOTED) &&
            count-- <= MOST_ROUNDS)
            write_round(out, &history[i]);
    fputs("</table></div></details>\n", out);
}

void page_write_history(FILE *out, const struct round_report *history, size_t count)
{
    write_history(out, history, count, true);
    write_history(out, history, count, false);
}

bool page_list_goes_on(FILE *out, size_t index, size_t count)
{
    if (index < count && index == MOST_LISTED)
        fprintf(out, " and %zu more", count - index);
    if (index == count || index == MOST_LISTED)
        return false;
    fputs(index > 0 ? ", " : "", out);
    return true;
}

void page_write_item(FILE *out, const char *key, const char *value)
{
    html_element(out, "dt", "%s", key);
    html_element(out, "dd", "%s", value);
}

void page_write_channels(FILE *out, const char *key, const struct channel_spec *channels,
                         size_t count)
{
    if (count == 0)
        return;
    fprintf(out, "<dt>%s</dt><dd>", key);
    for (size_t i = 0; page_list_goes_on(out, i, count); i++)
        html_text(out, channels[i].name);
    fputs("</dd>\n", out);
}

void page_write_schedule(FILE *out, const struct model_settings *model)
{
    char text[UNITS_TEXT_SIZE], count[HTML_FIGURE_SIZE];
    page_write_item(out, "window",
                    model->window.span > 0 ? duration_format(model->window.span, text)
                                           : html_count((int64_t)model->window.rows, count));
    page_write_item(out, "retrain_every",
                    model->retrain_every == SCHEDULE_NEVER
                        ? "never"
                        : duration_format(model->retrain_every, text));
}

void page_write_origin(FILE *out, const struct page_origin *origin)
{
    fputs("<dt>files</dt><dd>", out);
    for (size_t i = 0; page_list_goes_on(out, i, origin->file_count); i++)
        html_text(out, origin->files[i]);
    fputs("</dd>\n", out);
    page_write_item(out, "back end", origin->backend);
    page_write_item(out, "tanhd", TANHD_VERSION);
}
