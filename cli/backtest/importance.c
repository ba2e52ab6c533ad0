#include "backtest/importance.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

#define MOST_DONORS 512

/* So many labelled rows are all probed. After them the nth is probed by a chance of SURE_ROWS / n,
 * and counts for the inverse of that, so every part of the backtest has its due weight. */
#define SURE_ROWS 2000

#define MOST_GROUPS_PER_ROW 32 /* Of each level. More than these take turns. */
#define MOST_DELAY_GROUPS 512  /* Further delays count only with their whole input. */

#define NO_GROUP SIZE_MAX

struct rise {
    double sum, weight;
};

enum level_id {
    LEVEL_INPUTS,
    LEVEL_DELAYS,
    LEVELS
};

/* One way to part the serving version's features into groups. */
struct level {
    size_t *group_of; /* [features] */
    size_t *groups, count, next;
    unsigned short random[3];
};

struct importance {
    struct importance_group *groups;
    struct rise *rises; /* [groups][targets] */
    size_t group_count, group_capacity, rise_capacity, target_count;
    double labelled;

    /* Of the serving version. */
    const struct feature_spec *spec;
    struct level levels[LEVELS];
    double *donors; /* [donor_count][features] */
    size_t donor_count;
    double *row, *outputs; /* With one group swapped. */
};

struct importance *importance_create(struct error *err)
{
    struct importance *importance = malloc(sizeof *importance);
    if (importance)
        *importance = (struct importance){.levels = {{.random = {1, 2, 3}}, {.random = {4, 5, 6}}}};
    else
        error_no_memory(err);
    return importance;
}

static void free_version(struct importance *importance)
{
    for (size_t i = 0; i < LEVELS; i++) {
        free(importance->levels[i].group_of);
        free(importance->levels[i].groups);
    }
    free(importance->donors);
    free(importance->row);
    free(importance->outputs);
}

void importance_free(struct importance *importance)
{
    if (!importance)
        return;
    free_version(importance);
    free(importance->groups);
    free(importance->rises);
    free(importance);
}

static void name_input(const struct feature_spec *spec, const struct feature_source *source,
                       struct importance_group *group)
{
    const char *own = spec->is_dynamic ? " (history)"
                      : spec->is_auto  ? " (past)"
                                       : " (target_lags)";
    const char *const suffixes[] = {
        [SOURCE_INPUT] = "", [SOURCE_TARGET] = own, [SOURCE_CALENDAR] = " (calendar)"};
    snprintf(group->input, sizeof group->input, "%s%s", source->name, suffixes[source->role]);
}

static void name_delay(const struct feature_spec *spec, const struct feature *feature,
                       struct importance_group *group)
{
    const struct derived_feature *derived = feature->derived;
    const struct lag_window window =
        derived ? derived->window
                : (struct lag_window){feature->source->lags->items[feature->lag_index], 1, 1};
    const size_t size = sizeof group->delay;
    char text[UNITS_TEXT_SIZE];
    group->delay[0] = '\0';
    if (derived && derived->less.stride > 1) {
        const bool is_day = derived->less.stride * spec->step == row_cycle_periods[ROW_DAY];
        text_append(group->delay, size, "earlier %s", is_day ? "days" : "weeks");
    } else if (derived && derived->less.count > 0) {
        text_append(group->delay, size, "trend");
    } else if (window.lag < 0) {
        text_append(group->delay, size, "ahead");
    } else {
        if (window.count > 1)
            text_append(group->delay, size, "mean of %s%s",
                        duration_format(window.count * spec->step, text), window.lag ? ", " : "");
        if (window.lag > 0)
            text_append(group->delay, size, "%s ago",
                        duration_format(window.lag * spec->step, text));
        if (!*group->delay)
            text_append(group->delay, size, "now");
    }
}

/* Puts a feature in the group of this name, which earlier versions may have had. */
static int join_group(struct importance *importance, struct level *level, size_t feature,
                      const struct importance_group *name, struct error *err)
{
    size_t group = importance->group_count;
    while (group-- > 0 && (strcmp(importance->groups[group].input, name->input) != 0 ||
                           strcmp(importance->groups[group].delay, name->delay) != 0))
        ;
    if (group == NO_GROUP && (!*name->delay || importance->group_count < MOST_DELAY_GROUPS)) {
        const size_t count = importance->group_count + 1, targets = importance->target_count;
        struct importance_group *groups =
            array_grow(importance->groups, &importance->group_capacity, count, sizeof *groups);
        importance->groups = groups ? groups : importance->groups;
        struct rise *rises = array_grow(importance->rises, &importance->rise_capacity,
                                        count * targets, sizeof *rises);
        importance->rises = rises ? rises : importance->rises;
        if (!groups || !rises)
            return error_no_memory(err);
        group = importance->group_count++;
        groups[group] = *name;
        memset(rises + group * targets, 0, targets * sizeof *rises);
    }
    level->group_of[feature] = group;
    size_t listed = level->count;
    while (listed > 0 && level->groups[listed - 1] != group)
        listed--;
    if (listed == 0 && group != NO_GROUP)
        level->groups[level->count++] = group;
    return 0;
}

static int list_groups(struct importance *importance, struct error *err)
{
    const struct feature_spec *spec = importance->spec;
    for (size_t i = 0; i < spec->feature_count; i++) {
        const struct feature_source *source = spec->features[i].source;
        struct importance_group name = {0};
        name_input(spec, source, &name);
        if (join_group(importance, &importance->levels[LEVEL_INPUTS], i, &name, err))
            return -1;
        importance->levels[LEVEL_DELAYS].group_of[i] = NO_GROUP;
        if (spec->is_dynamic || source->lags->count + source->range_count < 2)
            continue;
        name_delay(spec, &spec->features[i], &name);
        if (join_group(importance, &importance->levels[LEVEL_DELAYS], i, &name, err))
            return -1;
    }
    return 0;
}

static size_t random_below(struct level *level, size_t count)
{
    return (size_t)(erand48(level->random) * (double)count);
}

static void take_donors(struct importance *importance, const struct dataset *learned)
{
    const size_t count = learned->count < MOST_DONORS ? learned->count : MOST_DONORS;
    for (size_t i = 0; i < count; i++) {
        /* One from each stretch, but not at even steps, which could fall in with a daily cycle. */
        const size_t first = i * learned->count / count, end = (i + 1) * learned->count / count;
        const size_t row = first + random_below(&importance->levels[LEVEL_INPUTS], end - first);
        memcpy(importance->donors + i * learned->inputs, learned->features + row * learned->inputs,
               learned->inputs * sizeof(double));
    }
    importance->donor_count = count;
}

int importance_set_version(struct importance *importance, const struct feature_spec *spec,
                           const struct dataset *learned, struct error *err)
{
    const size_t features = spec->feature_count;
    free_version(importance);
    importance->spec = spec;
    importance->target_count = spec->target_count;
    importance->donors = calloc(MOST_DONORS * features, sizeof(double));
    importance->row = calloc(features, sizeof(double));
    importance->outputs = calloc(spec->output_count, sizeof(double));
    bool has_memory = importance->donors && importance->row && importance->outputs;
    for (struct level *level = importance->levels; level < importance->levels + LEVELS; level++) {
        level->group_of = calloc(features, sizeof *level->group_of);
        level->groups = calloc(features, sizeof *level->groups);
        level->count = 0;
        has_memory = has_memory && level->group_of && level->groups;
    }
    if (!has_memory)
        return error_no_memory(err);
    take_donors(importance, learned);
    return list_groups(importance, err);
}

/* A number keeps the correction that it had. */
static double rise_in_error(const struct importance *importance,
                            const struct correction *corrections, const struct outcome *outcome,
                            size_t target)
{
    const struct output_type *type = output_type(importance->spec);
    const struct estimate swapped =
        correction_apply(corrections[target],
                         type->value(importance->outputs, importance->spec->output_count, target));
    return outcome_error(outcome, swapped.value, type) -
           outcome_error(outcome, outcome->predicted.value, type);
}

static void predict_with_swap(struct importance *importance, struct tanhd_predictor *predictor,
                              const double *features, struct level *level, size_t group)
{
    const size_t count = importance->spec->feature_count;
    const double *donor = importance->donors + random_below(level, importance->donor_count) * count;
    for (size_t i = 0; i < count; i++)
        importance->row[i] = level->group_of[i] == group ? donor[i] : features[i];
    tanhd_predict(predictor, importance->row, importance->outputs);
}

void importance_probe(struct importance *importance, struct tanhd_predictor *predictor,
                      const double *features, const struct correction *corrections,
                      const struct outcome *outcomes)
{
    const size_t targets = importance->target_count;
    bool has_label = false;
    for (size_t t = 0; t < targets; t++)
        has_label = has_label || !isnan(outcomes[t].actual);
    if (!has_label || importance->donor_count == 0)
        return;
    const double weight = fmax(1, ++importance->labelled / SURE_ROWS);
    if (erand48(importance->levels[LEVEL_INPUTS].random) * weight >= 1)
        return;
    for (struct level *level = importance->levels; level < importance->levels + LEVELS; level++) {
        for (size_t turn = 0; turn < level->count && turn < MOST_GROUPS_PER_ROW; turn++) {
            const size_t group = level->groups[level->next++ % level->count];
            predict_with_swap(importance, predictor, features, level, group);
            for (size_t t = 0; t < targets; t++) {
                if (isnan(outcomes[t].actual))
                    continue;
                struct rise *rise = &importance->rises[group * targets + t];
                rise->sum += weight * rise_in_error(importance, corrections, &outcomes[t], t);
                rise->weight += weight;
            }
        }
    }
}

size_t importance_groups(const struct importance *importance)
{
    return importance->group_count;
}

const struct importance_group *importance_group(const struct importance *importance, size_t group)
{
    return &importance->groups[group];
}

double importance_rise(const struct importance *importance, size_t group, size_t target)
{
    const struct rise *rise = &importance->rises[group * importance->target_count + target];
    return rise->weight > 0 ? rise->sum / rise->weight : NAN;
}
