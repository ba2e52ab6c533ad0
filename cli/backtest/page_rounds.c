/* The page's section on rounds and events. */
#include <string.h>

#include "backtest/page_parts.h"

#define MOST_ROUNDS 100 /* In each table. */

static bool has_verdict(const json_t *round, const char *verdict)
{
    return strcmp(page_text(round, "verdict"), verdict) == 0;
}

static size_t count_verdicts(const json_t *history, const char *verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(history); i++)
        count += has_verdict(json_array_get(history, i), verdict);
    return count;
}

static void write_round(FILE *out, const json_t *round)
{
    char text[HTML_FIGURE_SIZE];
    fputs("<tr>", out);
    html_element(out, "td class='time'", "%s", page_time(round, "time", text));
    html_element(out, "td class='wide'", "%s", page_text(round, "cause"));
    html_element(out, "td class='number wide'", "%s",
                 page_integer(round, "rows") ? html_count(page_integer(round, "rows"), text) : "");
    html_element(out, "td class='number'", "v%lld", (long long)page_integer(round, "version"));
    fputs("<td>", out);
    if (has_verdict(round, "rolled_back"))
        html_element(out, "span class='bad'", "rolled back");
    else
        html_element(out,
                     has_verdict(round, "promoted") ? "span class='good'" : "span class='warn'",
                     "%s", page_text(round, "verdict"));
    html_textf(out, ": %s", page_text(round, "reason"));
    fputs("</td></tr>\n", out);
}

/* Of the `count` entries that it is meant for, it shows the last. */
static void write_table(FILE *out, const json_t *history, size_t count, bool with_promotions)
{
    if (count == 0)
        return;
    fprintf(out, "<details><summary>%s", with_promotions ? "All verdicts" : "Only the setbacks");
    if (count > MOST_ROUNDS)
        fprintf(out, ": the last %d", MOST_ROUNDS);
    fputs("</summary><div class='scroll'><table>\n<tr><th>Time</th><th class='wide'>Cause</th>"
          "<th class='number wide'>Rows</th><th class='number'>Serving</th><th>Verdict</th></tr>\n",
          out);
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *round = json_array_get(history, i);
        if ((with_promotions || !has_verdict(round, "promoted")) && count-- <= MOST_ROUNDS)
            write_round(out, round);
    }
    fputs("</table></div></details>\n", out);
}

void page_write_rounds(FILE *out, const struct backtest *backtest, const json_t *result)
{
    const json_t *history = json_object_get(result, "history");
    const size_t promoted = count_verdicts(history, "promoted");
    char text[HTML_FIGURE_SIZE], remark[2 * HTML_FIGURE_SIZE];
    fputs("<section><h2>Rounds and events</h2><div class='tiles'>", out);
    snprintf(remark, sizeof remark, "%s refused by the gate",
             html_count((int64_t)count_verdicts(history, "refused"), text));
    html_tile(out, "Rounds", html_count(page_integer(result, "rounds"), text), remark);
    snprintf(remark, sizeof remark, "%s rolled back",
             html_count((int64_t)count_verdicts(history, "rolled_back"), text));
    html_tile(out, "Versions", html_count((int64_t)promoted, text), remark);
    html_tile(out, "Drift", html_count(page_integer(result, "drifts"), text),
              "lasting rises in error");
    if (!feature_spec_classifies(backtest->model->rows))
        html_tile(out, "Anomalies", html_count(page_integer(result, "anomalies"), text),
                  "labels far outside their interval");
    fputs("</div>\n", out);
    if (backtest->label_delay == BACKTEST_AT_NEXT_ROUND)
        html_element(out, "p class='note'",
                     "When many thousands of labels come at one round, only the newest raise "
                     "events. With --label-delay, all do.");
    write_table(out, history, json_array_size(history), true);
    write_table(out, history, json_array_size(history) - promoted, false);
    fputs("</section>\n", out);
}
