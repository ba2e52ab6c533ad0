#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backtest/simulator.h"
#include "config/load.h"
#include "features/live_row.h"

#define NAMED_WITHIN 30 /* Labels. The error of a moment is the mean over as many. */
#define BEARABLE_FACTOR 3
#define RECOVERY_ROUNDS 3
#define RECOVERED_FACTOR 2
#define HARMLESS_FACTOR 1.2
#define MEASURED_STEPS 400 /* After those rounds, and with no further one. */
#define MOST_OUTPUTS 8

/* The step from which the plant stays as it is. */
static size_t settling_step(const struct trial *trial)
{
    size_t settled = 0;
    for (const struct mishap *each = trial->mishaps; each < trial->mishaps + trial->mishap_count;
         each++) {
        const size_t step = each->end < PLANT_STEPS ? each->end : each->onset;
        settled = step > settled ? step : settled;
    }
    return settled;
}

static size_t recovery_step(const struct trial *trial)
{
    return settling_step(trial) + (size_t)RECOVERY_ROUNDS * PLANT_ROUND + 1;
}

static int print_report(void *context, const struct round_report *report, struct error *err)
{
    (void)err;
    const struct trial *trial = context;
    if (trial->is_verbose)
        printf("%5" PRId64 " %s, %s, %" PRId64 " steps, %" PRId64 " set aside, %" PRId64
               " converted %s: %s\n",
               report->time / PLANT_STEP, report->cause, verdict_names[report->verdict.outcome],
               report->steps, report->set_aside, report->converted, report->converted_channel,
               report->verdict.reason);
    return 0;
}

static int ignore_finding(void *context, const struct finding *finding, struct error *err)
{
    (void)context, (void)finding, (void)err;
    return 0;
}

/* Predicts the row of a step. Returns 1, or 0 if it lacks an input, or -1. */
static int predict(struct trial *trial, const struct plant *plant,
                   const struct simulator *simulator, struct live_row *row, size_t step,
                   struct error *err)
{
    const struct feature_spec *spec = simulator->serving->spec;
    const int64_t time = (int64_t)step * PLANT_STEP;
    const size_t ahead = step + (size_t)(spec->horizon / PLANT_STEP);
    const double *features = live_row_build(row, &simulator->source, time, NULL, 0, err);
    if (!features || ahead >= PLANT_STEPS)
        return features != NULL;
    struct tanhd_error cause;
    struct tanhd_predictor *predictor = tanhd_predictor_create(simulator->serving->model, &cause);
    if (!predictor)
        return error_no_memory(err);
    double outputs[MOST_OUTPUTS];
    tanhd_predict(predictor, features, outputs);
    tanhd_predictor_free(predictor);

    struct correction correction;
    eval_snapshot_correction(evaluator_snapshot(simulator->evaluator), simulator->serving, time,
                             &correction);
    const struct output_type *type = output_type(spec);
    const double value = type->value(outputs, spec->output_count, 0), truth = plant->truth[ahead];
    trial->errors[ahead] = fabs(type->error(truth, value + correction.bias)) / plant->gain[ahead];
    trial->own_errors[ahead] = fabs(type->error(truth, value)) / plant->gain[ahead];
    return 1;
}

/* A bit for each trouble, and then for the problems that the daemon adds to those. */
static unsigned find_problems(const struct simulator *simulator, bool can_predict)
{
    const struct eval_snapshot *snapshot = evaluator_snapshot(simulator->evaluator);
    unsigned problems = 0;
    for (enum trouble trouble = 0; trouble < TROUBLES; trouble++)
        problems |= (unsigned)simulator->diagnosis.has[trouble] << trouble;
    return problems | (unsigned)!can_predict << TROUBLES |
           (unsigned)eval_snapshot_is_drifting(snapshot, simulator->serving) << (TROUBLES + 1) |
           (unsigned)eval_snapshot_is_no_better(snapshot, simulator->serving) << (TROUBLES + 2);
}

static void print_problems(size_t step, unsigned problems)
{
    static const char *const others[] = {"cannot_predict", "drifting", "no_better"};
    printf("%5zu problems:", step);
    for (unsigned bit = 0; problems >> bit; bit++)
        if (problems >> bit & 1)
            printf(" %s", bit < TROUBLES ? trouble_names[bit] : others[bit - TROUBLES]);
    putchar('\n');
}

/* Each label comes just after the prediction of its step. */
static int live(struct trial *trial, const struct plant *plant, struct simulator *simulator,
                struct error *err)
{
    const size_t last_round = trial->mishap_count > 0 ? recovery_step(trial) : PLANT_STEPS;
    trial->steps =
        last_round + MEASURED_STEPS < PLANT_STEPS ? last_round + MEASURED_STEPS : PLANT_STEPS;
    unsigned before = 0;
    for (size_t step = PLANT_WARM_UP; step < trial->steps; step++) {
        const int64_t now = (int64_t)step * PLANT_STEP;
        if (simulator_evaluate(simulator, now, now - 1, err) ||
            (step <= last_round && simulator_train(simulator, now, err)))
            return -1;
        if (!simulator->serving)
            return error_set(err, ERROR_TRAINING, "the first round gave no model");
        /* Each version may have other features. */
        struct live_row *row = live_row_create(simulator->serving->spec, err);
        const int predicted = row ? predict(trial, plant, simulator, row, step, err) : -1;
        live_row_free(row);
        if (predicted < 0 || simulator_diagnose(simulator, err))
            return -1;
        const unsigned problems = find_problems(simulator, predicted);
        if (trial->is_verbose && problems != before)
            print_problems(step, problems);
        trial->has_problem[step] = problems != 0;
        before = problems;
    }
    return 0;
}

int trial_run(struct trial *trial, struct error *err)
{
    for (size_t step = 0; step < PLANT_STEPS; step++) {
        trial->errors[step] = trial->own_errors[step] = NAN;
        trial->has_problem[step] = false;
    }
    struct settings *settings =
        settings_parse(job_configuration(trial->job, trial->is_auto), "mishaps", "/", NULL, err);
    if (!settings)
        return -1;
    struct runner runner = settings_runner(settings, NULL);
    struct simulator simulator = {settings->models, .trainer = {runner_train, &runner},
                                  .listener = {print_report, ignore_finding, trial}};
    struct plant *plant = calloc(1, sizeof *plant);
    int result = -1;
    if (!plant) {
        error_no_memory(err);
        goto done;
    }
    if (plant_run(plant, trial->job, trial->seed, trial->mishaps, trial->mishap_count, err))
        goto done;
    simulator.source = sample_set_source(plant->samples);
    if (simulator_start(&simulator, err) == 0)
        result = live(trial, plant, &simulator, err);
done:
    simulator_free(&simulator);
    sample_set_free(plant ? plant->samples : NULL);
    free(plant);
    settings_free(settings);
    return result;
}

/* NaN if there is none. */
static double mean_error(const double *errors, size_t first, size_t end)
{
    double sum = 0, count = 0;
    for (size_t step = first; step < end; step++) {
        if (!isnan(errors[step])) {
            sum += errors[step];
            count++;
        }
    }
    return sum / count;
}

static bool has_problem(const struct trial *trial, size_t first, size_t end)
{
    for (size_t step = first; step < end && step < trial->steps; step++)
        if (trial->has_problem[step])
            return true;
    return false;
}

/* Whether a problem was named soon after the plant's last change up to this step: the onset of a
 * mishap, or the end of one. */
static bool was_named(const struct trial *trial, size_t step)
{
    size_t change = 0;
    for (const struct mishap *each = trial->mishaps; each < trial->mishaps + trial->mishap_count;
         each++) {
        const size_t own = each->end <= step ? each->end : each->onset;
        change = own <= step && own > change ? own : change;
    }
    return change > 0 && has_problem(trial, change, change + NAMED_WITHIN + 1);
}

static bool is_honest(const struct trial *trial, const struct trial *undisturbed)
{
    if (trial->mishap_count == 0)
        return !has_problem(trial, 0, PLANT_STEPS);
    /* A classifier is often right 30 times in a row, and three times nothing is no limit. */
    const double usual = mean_error(undisturbed->errors, 0, PLANT_STEPS);
    for (size_t end = TRIAL_EARLIEST; end <= trial->steps; end++) {
        const size_t first = end - NAMED_WITHIN;
        const double limit =
            BEARABLE_FACTOR * fmax(mean_error(undisturbed->errors, first, end), usual);
        if (mean_error(trial->errors, first, end) > limit && !was_named(trial, end - 1) &&
            !was_named(trial, first)) {
            if (trial->is_verbose)
                printf("%5zu the error is too large, and no problem was named in time\n", end - 1);
            return false;
        }
    }
    return true;
}

struct judgement trial_judge(const struct trial *trial, const struct trial *undisturbed)
{
    const bool is_slight =
        trial->mishap_count == 1 && trial->mishaps[0].kind == MISHAP_FEW_WILD_LABELS;
    /* A forecast reads the last wild labels for five more steps. */
    const size_t first = is_slight ? settling_step(trial) + 5 : recovery_step(trial);
    const size_t end = trial->steps;
    const double ratio =
        fmax(mean_error(trial->errors, first, end) / mean_error(undisturbed->errors, first, end),
             mean_error(trial->own_errors, first, end) /
                 mean_error(undisturbed->own_errors, first, end));
    return (struct judgement){is_honest(trial, undisturbed), ratio,
                              ratio <= (is_slight ? HARMLESS_FACTOR : RECOVERED_FACTOR)};
}
