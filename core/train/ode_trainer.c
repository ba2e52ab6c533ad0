/* The kinds of model that have equations, with a network for what those leave out.
 *
 * They are fitted by multiple shooting: the series is cut into stretches, each with starting states
 * of its own that are learned too, so that an early error cannot spoil all that follows. Members
 * count equally. A forecast mostly errs by how the inputs moved on, which says nothing of them. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/dynamics.h>

#include "base/array.h"
#include "train/training_set.h"

/* A forecast that is off by this many times the target's spread, on average, has blown up. */
#define ODE_BLOWN_UP 10

#define MOST_INTEGRATED 1000 /* Rows. Scoring more could outlast the training. */

/* Training starts on short stretches: they cannot stray far from the data, whatever the guesses. */
#define SHORT_PART 0.25 /* Of the steps. */
#define SHORT_FACTOR 4

#define DECAY 0.05F
#define STRAYING 1.0F /* In spreads of a target: where the loss turns from square to straight. */

#define TRIED_ROWS 256

/* What one forecast counts for at most, so that a glitch in a few rows condemns nobody. */
#define WORST_ERROR (10 * ODE_BLOWN_UP)

/* Has room for more names than equations take, so that it is they which refuse too many. */
struct name_list {
    char text[4 * TANHD_MAX_STATES * (NAME_SIZE + 2)];
};

static void list_names(struct name_list *list, const struct channel_spec *channels, size_t count)
{
    list->text[0] = '\0';
    for (size_t i = 0, length = 0; i < count && length + NAME_SIZE + 2 < sizeof list->text; i++)
        length += (size_t)sprintf(list->text + length, "%s%s", i ? ", " : "", channels[i].name);
}

/* The engine starts a message about equations with the field at fault, and those are our keys. */
static const char *key_at_fault(const struct tanhd_error *cause)
{
    static const char *const keys[] = {"states", "inputs", "parameters", "equations", "horizon"};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (strncmp(cause->message, keys[i], strlen(keys[i])) == 0)
            return keys[i];
    return "layers";
}

static struct tanhd_graph *parse_equations(const struct train_config *config,
                                           const struct feature_spec *spec, const char **key,
                                           struct tanhd_error *cause)
{
    struct name_list inputs, targets;
    list_names(&inputs, spec->inputs, spec->input_count);
    list_names(&targets, spec->targets, spec->target_count);
    const int64_t horizon = spec->horizon / spec->step;
    const struct tanhd_dynamics dynamics = {
        .states = config->states ? config->states : targets.text,
        .inputs = inputs.text,
        .targets = targets.text,
        .parameters = config->parameters,
        .equations = config->equations,
        .layers = config->layers,
        .step = (double)spec->step / (double)config->time_unit,
        .substeps = config->substeps,
        .history = (unsigned)spec->lags.count,
        .horizon = horizon < INT32_MAX ? (unsigned)horizon : INT32_MAX,
    };
    struct tanhd_graph *graph = tanhd_dynamics_parse(&dynamics, cause);
    if (!graph)
        *key = key_at_fault(cause);
    return graph;
}

static struct tanhd_series series_until(const struct training_set *set, size_t rows)
{
    const int64_t last = (set->rows.times[rows - 1] + set->spec->horizon) / set->spec->step;
    struct tanhd_series series = {set->series.count, set->series.steps, set->series.values};
    while (series.steps[series.count - 1] > last)
        series.count--;
    return series;
}

/* Of the newest value of each input, and of the labels: those are never missing. */
static int fit_present(struct scaling *inputs, struct training_set *set,
                       const struct dataset *dataset, struct error *err)
{
    struct dataset present = *dataset;
    present.inputs = dataset->series.width - dataset->outputs;
    present.features = calloc(dataset->count * present.inputs + 1, sizeof *present.features);
    if (!present.features) {
        error_no_memory(err);
        return -1;
    }
    for (size_t row = 0; row < dataset->count; row++)
        for (size_t i = 0; i < present.inputs; i++)
            present.features[row * present.inputs + i] =
                dataset->features[row * dataset->inputs + set->spec->sources[i].first];
    const int result = scaling_fit(inputs, &set->outputs, &present, true, err);
    free(present.features);
    return result;
}

/* The series reaches a little beyond the rows, where a value may be well outside their range. */
static bool is_glitch(const struct scaling *scaling, size_t column, double value)
{
    const double span = scaling->high[column] - scaling->low[column];
    return scaling->outliers > 0 && fabs(value - scaling_clamp(scaling, column, value)) > span;
}

/* Drops the glitches, and gives every lag of a channel the range of what is left. */
static void clean_series(struct training_set *set, const struct scaling *present)
{
    const struct series *series = &set->series;
    const size_t inputs = set->spec->input_count;
    for (size_t c = 0; c < series->width; c++) {
        double low = INFINITY, high = -INFINITY;
        for (double *value = series->values + c;
             value < series->values + series->count * series->width; value += series->width) {
            if (c < inputs ? is_glitch(present, c, *value)
                           : is_glitch(&set->outputs, c - inputs, *value))
                *value = NAN;
            low = fmin(low, *value);
            high = fmax(high, *value);
        }
        const struct feature_source *source = &set->spec->sources[c];
        for (size_t feature = source->first; feature < source->first + source->count; feature++) {
            set->inputs.scale[feature] = 1;
            set->inputs.low[feature] = low;
            set->inputs.high[feature] = high;
        }
    }
    set->inputs.outliers = present->outliers;
}

static int take_series(struct training_set *set, const struct dataset *dataset, struct error *err)
{
    const size_t bytes = dataset->series.count * dataset->series.width * sizeof(double);
    set->series = dataset->series;
    set->series.values = malloc(bytes);
    if (!set->series.values)
        return error_no_memory(err);
    memcpy(set->series.values, dataset->series.values, bytes);
    struct scaling present = {0};
    const bool failed = scaling_allocate(&set->inputs, dataset->inputs, err) ||
                        fit_present(&present, set, dataset, err);
    if (!failed)
        clean_series(set, &present);
    scaling_free(&present);
    return failed ? -1 : 0;
}

static int prepare(struct training_set *set, const struct dataset *dataset, struct error *err)
{
    if (take_series(set, dataset, err))
        return -1;
    training_set_clamp_labels(set, dataset);
    struct tanhd_error cause;
    const struct tanhd_series series = series_until(set, dataset->count);
    struct tanhd_graph *scaled = tanhd_dynamics_scale(set->graph, &series, &cause);
    if (!scaled)
        return error_from_engine(err, ERROR_TRAINING, &cause);
    tanhd_graph_free(set->graph);
    set->graph = scaled;
    return 0;
}

static int start(struct training_set *set, size_t rows, const struct tanhd_model *previous,
                 struct error *err)
{
    (void)rows, (void)err;
    training_set_initialise(set, previous);
    return 0;
}

/* One run of the engine, on stretches of one length. */
struct phase {
    struct training_set *set;
    struct tanhd_series series;
    size_t length;
    uint32_t steps;
};

/* `room` holds every member's parameters twice. */
static int run_job(const struct phase *phase, const struct tanhd_shooting *shooting, float *room,
                   struct error *err)
{
    const struct training_set *set = phase->set;
    struct tanhd_job job = tanhd_shooting_job(shooting);
    const size_t kept = tanhd_graph_parameters(set->graph),
                 size = tanhd_graph_parameters(job.graph);
    const size_t count = set->config.members;
    float *start = room, *end = start + count * size;
    const bool is_tuned = set->kind->is_tuned;
    for (size_t m = 0; m < count; m++) {
        if (is_tuned) {
            set->members[m].steps = phase->steps; /* The rate falls to zero. */
            set->members[m].decay = DECAY;
            set->members[m].threshold = STRAYING;
        }
        memcpy(start + m * size, set->parameters + m * kept, kept * sizeof *start);
        tanhd_shooting_start(shooting, start + m * size);
    }
    job.loss = is_tuned ? TANHD_HUBER : TANHD_SQUARED;
    job.batch = set->config.batch;
    job.members = set->members;
    job.member_count = count;
    if (set->trainer.train(set->trainer.context,
                           &(struct training){&job, phase->steps, start, .result = end}, err))
        return -1;
    for (size_t m = 0; m < count; m++) {
        memcpy(set->parameters + m * kept, end + m * size, kept * sizeof *end);
        tanhd_dynamics_tune(set->graph, &phase->series, set->parameters + m * kept);
    }
    return 0;
}

static int run_phase(const struct phase *phase, struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_shooting *shooting =
        tanhd_shooting_create(phase->set->graph, &phase->series, phase->length, &cause);
    if (!shooting)
        return error_from_engine(err, ERROR_TRAINING, &cause);
    const struct tanhd_job job = tanhd_shooting_job(shooting);
    float *room =
        calloc(2 * tanhd_graph_parameters(job.graph) * phase->set->config.members, sizeof *room);
    const int result = room ? run_job(phase, shooting, room, err) : error_no_memory(err);
    free(room);
    tanhd_shooting_free(shooting);
    return result;
}

static int train(struct training_set *set, size_t rows, uint32_t steps, struct error *err)
{
    const size_t length = tanhd_dynamics_stretch(set->graph);
    const uint32_t early = (uint32_t)(SHORT_PART * steps);
    struct phase phase = {set, series_until(set, rows), (length + SHORT_FACTOR - 1) / SHORT_FACTOR,
                          early};
    if (early > 0 && run_phase(&phase, err))
        return -1;
    phase.length = length;
    phase.steps = steps - early;
    return run_phase(&phase, err);
}

/* Adds each member's mean error to `errors`. `outputs` is room for theirs. */
static void try_members(const struct training_set *set, struct tanhd_predictor *predictor,
                        double *outputs, double *errors)
{
    const struct dataset *rows = &set->rows;
    const size_t tried = rows->count < TRIED_ROWS ? rows->count : TRIED_ROWS;
    for (size_t i = 1; i <= tried; i++) {
        const size_t row = i * rows->count / tried - 1;
        tanhd_predict_members(predictor, rows->features + row * rows->inputs, outputs);
        for (size_t at = 0; at < set->config.members * rows->outputs; at++) {
            const size_t o = at % rows->outputs;
            const double error =
                fabs(outputs[at] - rows->labels[row * rows->outputs + o]) / set->outputs.scale[o];
            errors[at / rows->outputs] +=
                fmin(error, WORST_ERROR) / (double)(tried * rows->outputs);
        }
    }
}

/* Tries each member on rows from all over the window, and puts the best in place of any that blows
 * up. Sets *error to that best one's, in spreads of the targets. */
static int replace_failed_members(struct training_set *set, double *error, struct error *err)
{
    const size_t count = set->config.members, size = tanhd_graph_parameters(set->graph);
    double errors[TANHD_MAX_MEMBERS] = {0}, outputs[TANHD_MAX_MEMBERS * TANHD_MAX_STATES];
    struct tanhd_model *model = training_set_model(set, &(struct blend){0}, NULL, 0, err);
    if (!model)
        return -1;
    struct tanhd_error cause;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &cause);
    const int result = predictor ? 0 : error_no_memory(err);
    if (predictor)
        try_members(set, predictor, outputs, errors);
    tanhd_predictor_free(predictor);
    tanhd_model_free(model);
    size_t best = 0;
    for (size_t m = 1; m < count; m++)
        best = errors[m] < errors[best] ? m : best;
    for (size_t m = 0; m < count; m++)
        if (m != best && errors[m] > ODE_BLOWN_UP * fmin(errors[best], 1))
            memcpy(set->parameters + m * size, set->parameters + best * size, size * sizeof(float));
    *error = errors[best];
    return result;
}

static int check(struct training_set *set, struct soundness *soundness, struct error *err)
{
    double error = INFINITY;
    if (training_set_is_finite(set) && replace_failed_members(set, &error, err))
        return -1;
    *soundness = (struct soundness){.error = error * set->outputs.scale[0]};
    if (error > ODE_BLOWN_UP)
        soundness->fault =
            "the equations blow up: their forecasts are not finite, or lie far outside the "
            "data; check their signs, first guesses, typical values and time_unit, raise "
            "substeps, or lower learning_rate";
    return 0;
}

#define WITH_EQUATIONS                                                                             \
    .most_scored = MOST_INTEGRATED, .most_fitted = MOST_INTEGRATED,                                \
    .diverged = "training diverged; lower learning_rate", .parse = parse_equations,                \
    .prepare = prepare, .start = start, .train = train, .check = check

/* A step goes through the solver hundreds of times, and its batch is of stretches. */
const struct model_kind ode_kind = {
    .defaults = {.members = 4, .steps = 3000, .batch = 16, .learning_rate = 0.05},
    .is_tuned = true,
    WITH_EQUATIONS,
};

const struct model_kind plain_ode_kind = {
    .defaults = {.members = 1, .steps = 2000, .batch = 16, .learning_rate = 0.005},
    WITH_EQUATIONS,
};
