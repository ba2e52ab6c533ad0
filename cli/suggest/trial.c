#include "suggest/trial.h"

#include <inttypes.h>
#include <math.h>

#include "backtest/backtest.h"
#include "backtest/monitor_backtest.h"
#include "features/delays.h"
#include "report/html.h"

#define WARM_UP_PART 0.4 /* Of the rows. */
#define FEWEST_TO_TRY 20
#define MOST_ROUNDS 4 /* After the first, by the schedule. */

#define LEAST_GAIN 0.95 /* Of a baseline's error, for the model to count as better. */
#define MOST_ALARMS_SHOWN 3
#define MUCH_ALARM 0.2 /* Of the rows. */

struct trial {
    const struct model_settings *model;
    struct sample_set *samples;
    struct trainer trainer;
    int64_t warm_up;
    FILE *out;
};

static int skip_row(void *context, int64_t time, const struct outcome *outcomes, double done,
                    struct error *err)
{
    (void)context, (void)time, (void)outcomes, (void)done, (void)err;
    return 0;
}

static int skip_score(void *context, const struct row_score *score, enum monitor_state state,
                      double done, struct error *err)
{
    (void)context, (void)score, (void)state, (void)done, (void)err;
    return 0;
}

static void write_errors(FILE *out, const struct feature_spec *spec,
                         const struct figure_means *means, enum baseline baseline)
{
    const struct output_type *type = output_type(spec);
    const char *method = type->words->baselines[baseline].method;
    char error[HTML_FIGURE_SIZE], naive[HTML_FIGURE_SIZE], width[HTML_FIGURE_SIZE];
    if (type->is_categorical)
        fprintf(out, ";   The state was right in %.1f%% of them, against %.1f%% for %s.\n",
                100 * (1 - means->error), 100 * (1 - means->baselines[baseline]), method);
    else
        fprintf(out,
                ";   The mean error was %s, against %s for %s.\n"
                ";   %.0f%% lay within their interval, which was %s wide on average.\n",
                html_number(means->error, error), html_number(means->baselines[baseline], naive),
                method, 100 * means->coverage, html_number(means->interval, width));
    if (!(means->error < LEAST_GAIN * means->baselines[baseline]))
        fputs(";   That is no real gain. The table may lack the sensor that matters, or be too "
              "short.\n",
              out);
}

/* A soft sensor has to do without fresh labels, while a forecast sees each as it comes. */
static json_t *try_model(const struct trial *trial, struct error *err)
{
    const struct feature_spec *spec = trial->model->spec;
    const struct backtest backtest = {trial->model,
                                      trial->samples,
                                      trial->trainer,
                                      trial->warm_up,
                                      spec->horizon > 0 ? 0 : BACKTEST_AT_NEXT_ROUND,
                                      .on_row = skip_row};
    struct backtest_result result;
    json_t *figures = NULL;
    if (backtest_run(&backtest, &result, err))
        goto done;
    const struct figure_means means = figures_means(result.figures, 1, spec);
    if (means.scored == 0) {
        error_set(err, ERROR_MISSING_INPUT, "none of the later rows has a label");
        goto done;
    }
    const enum baseline baseline = spec->horizon > 0 ? means.best : BASELINE_USUAL;
    char delays[DELAYS_TEXT_SIZE];
    fprintf(trial->out,
            "; A quick backtest learned the start of the table, and predicted %" PRId64
            " later labels.\n",
            means.scored);
    write_errors(trial->out, spec, &means, baseline);
    if (*delays_describe(result.spec, delays))
        fprintf(trial->out, ";   It found that %s.\n", delays);
    const struct output_words *words = output_type(spec)->words;
    figures = json_pack("{sI ss sf ss sf ss}", "scored", (json_int_t)means.scored, "metric",
                        words->error_key, "error", means.error, "baseline",
                        words->baselines[baseline].key, "baseline_error", means.baselines[baseline],
                        "delays", delays);
    if (!figures)
        error_no_memory(err);
done:
    backtest_result_free(&result);
    return figures;
}

static json_t *try_monitor(const struct trial *trial, struct error *err)
{
    const struct monitor_backtest backtest = {trial->model,
                                              trial->model->spec,
                                              trial->samples,
                                              .warm_up = trial->warm_up,
                                              .trainer = trial->trainer,
                                              .on_row = skip_score};
    struct monitor_result result;
    if (monitor_backtest_run(&backtest, &result, err)) {
        monitor_result_free(&result);
        return NULL;
    }
    const double in_alarm = (double)result.states[MONITOR_ALARM] / (double)result.rows;
    fprintf(trial->out,
            "; A quick backtest took the start of the table for normal, and watched %" PRId64
            " later rows.\n",
            result.rows);
    if (result.alarm_count == 0)
        fputs(";   It raised no alarm.\n", trial->out);
    else
        fprintf(trial->out, ";   It raised %zu alarm%s, for %.1f%% of the time.\n",
                result.alarm_count, result.alarm_count == 1 ? "" : "s", 100 * in_alarm);
    for (size_t i = 0; i < result.alarm_count && i < MOST_ALARMS_SHOWN; i++) {
        const struct alarm_channel *worst = &result.alarms[i].channels[0];
        char from[TIME_TEXT_SIZE];
        fprintf(trial->out, ";   From %.19sZ, %s was %.5g where %.5g was expected.\n",
                time_format(result.alarms[i].from, from), worst->name, worst->actual,
                worst->expected);
    }
    if (in_alarm > MUCH_ALARM)
        fputs(";   If the machine was well then, its duty or its surroundings changed: list those "
              "under inputs.\n",
              trial->out);
    json_t *figures = json_pack("{sI sI sI}", "rows", (json_int_t)result.rows, "alarm_rows",
                                (json_int_t)result.states[MONITOR_ALARM], "alarms",
                                (json_int_t)result.alarm_count);
    if (!figures)
        error_no_memory(err);
    monitor_result_free(&result);
    return figures;
}

/* The time of the first round: when it has a part of the rows, and enough of them. */
static int find_first_round(const struct profile *clock, size_t min_rows, int64_t *time,
                            struct error *err)
{
    const size_t part = (size_t)(WARM_UP_PART * (double)clock->readings);
    if (clock->readings < min_rows + FEWEST_TO_TRY)
        return error_set(err, ERROR_MISSING_INPUT,
                         "%s has %zu readings, and it takes %zu to learn from and %d to try on",
                         clock->name, clock->readings, min_rows, FEWEST_TO_TRY);
    *time = clock->times[part > min_rows ? part : min_rows + 1];
    return 0;
}

json_t *trial_run(const struct proposal *proposal, const struct settings *settings,
                  struct sample_set *samples, const char *kernel_cache, FILE *out,
                  struct error *err)
{
    const struct profile *clock = proposal->clock;
    int64_t first_round = 0;
    if (find_first_round(clock, settings->models->min_rows, &first_round, err))
        return NULL;
    struct model_settings quick = settings->models[0];
    const int64_t rest = time_add(profile_last(clock), -first_round);
    quick.retrain_every = time_later(quick.retrain_every, rest / MOST_ROUNDS + 1);
    quick.on_drift = SETTINGS_DRIFT_REPORT;
    struct runner runner = settings_runner(settings, kernel_cache);
    const struct trial trial = {&quick,
                                samples,
                                {runner_train, &runner},
                                time_add(first_round, -sample_set_next(samples, INT64_MIN)),
                                out};
    json_t *figures = (proposal->target ? try_model : try_monitor)(&trial, err);
    runner_await_gpu();
    return figures;
}
