/* This is stepwise selection with a ridge regression standing in for the networks, judged on rows
 * later than it has fitted. Delays are found one by one (train/delay_search.h). The other features
 * help only together, and so come in groups that are switched on or off as a whole:
 *
 * - A forecast's *course*: differences between its target's running means over 1, 2, 4 and 8 steps,
 *   and a slow one over 8, 32 and 128. An input's *trend* is the same over 1 and 12. Means as they
 *   are would be too much alike for a network to tell apart.
 * - A forecast's *season* of the day, and of the week: the target's mean at the same time in the
 *   last periods, at the label's time and at present.
 * - The *calendar* of the day and of the week, and the day's in more detail.
 *
 * The search starts from the choice that is in use, which stays unless another is clearly better.
 */
#include "train/feature_search.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "features/delays.h"
#include "features/row_batch.h"
#include "train/delay_search.h"

#define MOST_GIVEN 96    /* Of more features, an even selection stands for all in the table. */
#define FEWEST_PERIODS 5 /* That the window must span, or a cycle would only fit its drift. */
#define PASSES 2

enum group_id {
    GROUP_COURSE,
    GROUP_DAY_CALENDAR,
    GROUP_DAY_SEASON,
    GROUP_WEEK_SEASON,
    GROUP_WEEK_CALENDAR,
    GROUP_DAY_HARMONICS,
    GROUP_SLOW_COURSE,
    GROUP_TRENDS,
    GROUPS
};

enum group_form {
    FORM_OWN_MEANS,
    FORM_INPUT_MEANS,
    FORM_SEASON,
    FORM_CALENDAR,
};

static const struct group_rule {
    enum group_form form;
    /* Parts of the error that are gain enough, even if it is not steady. The first is for taking a
     * group into a forecast: networks make more of some than the ridge does. The second is for
     * dropping it again, since inputs' trends often help the ridge only by chance. */
    double ample_with, ample_without;
    enum row_cycle cycle;
    uint32_t harmonics;
    int64_t widths[4]; /* Of means, in steps. Each is taken from the one before. */
} group_rules[GROUPS] = {
    [GROUP_COURSE] = {FORM_OWN_MEANS, 1.02, .widths = {1, 2, 4, 8}},
    [GROUP_DAY_CALENDAR] = {FORM_CALENDAR, 1.02, .cycle = ROW_DAY, .harmonics = 1},
    [GROUP_DAY_SEASON] = {FORM_SEASON, .cycle = ROW_DAY},
    [GROUP_WEEK_SEASON] = {FORM_SEASON, .cycle = ROW_WEEK},
    [GROUP_WEEK_CALENDAR] = {FORM_CALENDAR, 0.98, .cycle = ROW_WEEK, .harmonics = 3},
    [GROUP_DAY_HARMONICS] = {FORM_CALENDAR, 0.98, .cycle = ROW_DAY, .harmonics = 4},
    [GROUP_SLOW_COURSE] = {FORM_OWN_MEANS, 0.98, .widths = {8, 32, 128}},
    [GROUP_TRENDS] = {FORM_INPUT_MEANS, 0.97, 0.97, .widths = {1, 12}},
};

struct group {
    size_t first, end; /* Its columns. It has none if it does not apply. */
};

struct feature_search {
    const struct feature_spec *spec;
    struct search_rows rows;
    size_t columns;
    struct derived_feature derived[RIDGE_COLUMNS]; /* Of each column that a group has derived. */
    struct group groups[GROUPS];
    struct ridge_subset subset;
    struct delay_list delays;
};

static bool is_on(const struct feature_search *search, enum group_id id)
{
    const struct group *group = &search->groups[id];
    return group->first < group->end && search->subset.has[group->first];
}

static void switch_group(struct feature_search *search, enum group_id id, bool on)
{
    for (size_t i = search->groups[id].first; i < search->groups[id].end; i++)
        search->subset.has[i] = on;
}

/* Adds the column in `values`, which every fit has. */
static void add_fixed(struct feature_search *search, const double *values)
{
    search->subset.has[search->columns] = true;
    ridge_table_set(search->rows.table, search->columns++, values);
}

/* Whether the keys alone give this feature. */
static bool is_given(const struct feature_spec *spec, const struct feature *feature)
{
    if (feature->source->role == SOURCE_CALENDAR)
        return feature->harmonic == 1 && spec->calendar >> feature->source->cycle & 1;
    return !feature->derived;
}

static void add_given(struct feature_search *search)
{
    const struct feature_spec *spec = search->spec;
    const struct search_rows *rows = &search->rows;
    const size_t count = spec->feature_count - spec->choice.derived_count;
    for (size_t i = 0, most = count < MOST_GIVEN ? count : MOST_GIVEN; i < most; i++) {
        const size_t feature = i * count / most;
        if (!is_given(spec, &spec->features[feature]))
            continue;
        for (size_t row = 0; row < rows->count; row++)
            rows->values[row] =
                rows->window->features[rows->indices[row] * rows->window->inputs + feature];
        add_fixed(search, rows->values);
    }
    for (size_t i = 0; rows->has_present && !spec->choice.has_present && i < rows->signal_count;
         i++)
        if (rows->signals[i].is_own)
            add_fixed(search, rows->signals[i].newest);
}

static void add_derived(struct feature_search *search, const struct signal *signal,
                        struct lag_window window, struct lag_window less)
{
    if (search->columns == RIDGE_COLUMNS)
        return;
    struct derived_feature *derived = &search->derived[search->columns];
    *derived = (struct derived_feature){signal->source, signal->category, window, less};
    search_rows_set(&search->rows, search->columns++, derived);
}

static void add_means(struct feature_search *search, const struct signal *signal,
                      const struct group_rule *rule)
{
    for (size_t i = 1; i < ARRAY_LENGTH(rule->widths); i++)
        if (rule->widths[i] > 0 && rule->widths[i] <= search->rows.reach)
            add_derived(search, signal, (struct lag_window){0, rule->widths[i - 1], 1},
                        (struct lag_window){0, rule->widths[i], 1});
}

/* How far the target is from its usual value now, how it usually came here, and how it usually
 * moves from now on. The last period alone gives the first and the third too, since it is the first
 * to show a new routine. */
static void add_season(struct feature_search *search, const struct signal *signal,
                       enum row_cycle cycle)
{
    const struct feature_spec *spec = search->spec;
    const struct lag_window now = season_window(spec, cycle, 0), present = {0, 1, 1};
    const struct lag_window last = {now.lag, 1, now.stride};
    if (now.count == 0)
        return;
    add_derived(search, signal, present, now);
    add_derived(search, signal, present, last);
    add_derived(search, signal, season_window(spec, cycle, -1), now);
    for (size_t slot = 0; slot < season_slots(spec); slot++) {
        const struct lag_window then = season_window(spec, cycle, season_slot(spec, slot));
        add_derived(search, signal, then, now);
        if (then.lag > 0)
            add_derived(search, signal, (struct lag_window){then.lag, 1, then.stride}, last);
    }
}

/* As many harmonics as the steps can show. */
static uint32_t harmonics_of(const struct feature_spec *spec, const struct group_rule *rule)
{
    const int64_t most = (row_cycle_periods[rule->cycle] / spec->step - 1) / 2;
    return most < 0 ? 0 : most < rule->harmonics ? (uint32_t)most : rule->harmonics;
}

static void add_calendar(struct feature_search *search, const struct group_rule *rule)
{
    const struct search_rows *rows = &search->rows;
    const struct feature_spec *spec = search->spec;
    const int64_t span = time_add(rows->times[rows->count - 1], -rows->times[0]);
    if (span / FEWEST_PERIODS < row_cycle_periods[rule->cycle] &&
        spec->choice.harmonics[rule->cycle] == 0)
        return;
    const uint32_t given = spec->calendar >> rule->cycle & 1;
    for (uint32_t i = 2 * given;
         i < 2 * harmonics_of(spec, rule) && search->columns < RIDGE_COLUMNS; i++) {
        for (size_t row = 0; row < rows->count; row++)
            rows->values[row] =
                calendar_value(spec, rule->cycle, i / 2 + 1,
                               i % 2 ? TRANSFORM_COSINE : TRANSFORM_SINE, rows->times[row]);
        ridge_table_set(rows->table, search->columns++, rows->values);
    }
}

static void add_group(struct feature_search *search, enum group_id id)
{
    const struct group_rule *rule = &group_rules[id];
    const struct search_rows *rows = &search->rows;
    search->groups[id].first = search->columns;
    if (rule->form == FORM_CALENDAR)
        add_calendar(search, rule);
    for (const struct signal *signal = rows->signals;
         signal != ARRAY_END(rows->signals, rows->signal_count); signal++) {
        if (rule->form == (signal->is_own ? FORM_OWN_MEANS : FORM_INPUT_MEANS))
            add_means(search, signal, rule);
        if (rule->form == FORM_SEASON && signal->is_own)
            add_season(search, signal, rule->cycle);
    }
    search->groups[id].end = search->columns;
}

static bool is_chosen(const struct feature_choice *choice, const struct derived_feature *derived)
{
    for (size_t i = 0; i < choice->derived_count; i++)
        if (memcmp(&choice->derived[i], derived, sizeof *derived) == 0)
            return true;
    return false;
}

/* Fills the table, and makes the subset the spec's own choice. */
static void begin(struct feature_search *search)
{
    const struct feature_choice *choice = &search->spec->choice;
    search->columns = DELAY_COLUMNS;
    add_given(search);
    for (enum group_id id = 0; id < GROUPS; id++) {
        add_group(search, id);
        const struct group *group = &search->groups[id];
        const struct group_rule *rule = &group_rules[id];
        if (rule->form == FORM_CALENDAR)
            switch_group(search, id,
                         choice->harmonics[rule->cycle] >= harmonics_of(search->spec, rule));
        else if (group->first < group->end)
            switch_group(search, id, is_chosen(choice, &search->derived[group->end - 1]));
    }
    for (size_t i = 0, count = 0; i < choice->derived_count && count < MOST_DELAYS; i++) {
        const struct derived_feature *derived = &choice->derived[i];
        if (!derived_is_delay(derived) || !search_rows_signal(&search->rows, derived) ||
            lag_window_last(&derived->window) >= search->rows.reach)
            continue;
        search->delays.items[count] = *derived;
        search->subset.has[count] = true;
        search_rows_set(&search->rows, count++, derived);
    }
}

/* Returns whether it has switched any. */
static bool revise_groups(struct feature_search *search, enum group_id end)
{
    bool has_changed = false;
    struct ridge_score score = ridge_table_validate(search->rows.table, &search->subset);
    for (enum group_id id = 0; id < end; id++) {
        const bool was_on = is_on(search, id);
        if (search->groups[id].first == search->groups[id].end)
            continue;
        switch_group(search, id, !was_on);
        const struct ridge_score tried = ridge_table_validate(search->rows.table, &search->subset);
        const double ample = was_on ? group_rules[id].ample_without : group_rules[id].ample_with;
        const bool is_ample =
            (was_on || search->spec->horizon > 0) && tried.error < ample * score.error;
        if (is_ample || ridge_score_is_clearly_better(&tried, &score)) {
            score = tried;
            has_changed = true;
        } else {
            switch_group(search, id, was_on);
        }
    }
    return has_changed;
}

static int by_channel_and_lag(const void *left, const void *right)
{
    const struct derived_feature *a = left, *b = right;
    const int64_t keys[][2] = {{(int64_t)a->source, (int64_t)b->source},
                               {a->window.lag, b->window.lag},
                               {a->window.count, b->window.count},
                               {(int64_t)a->category, (int64_t)b->category}};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

/* `derived` has room for RIDGE_COLUMNS. */
static struct feature_choice make_choice(const struct feature_search *search,
                                         struct derived_feature *derived)
{
    struct feature_choice choice = {search->rows.has_present, .derived = derived};
    for (size_t i = 0; i < MOST_DELAYS; i++)
        if (search->subset.has[i])
            derived[choice.derived_count++] = search->delays.items[i];
    qsort(derived, choice.derived_count, sizeof *derived, by_channel_and_lag);
    for (size_t i = DELAY_COLUMNS; i < search->columns; i++)
        if (search->subset.has[i] && search->derived[i].window.count > 0)
            derived[choice.derived_count++] = search->derived[i];
    for (enum group_id id = 0; id < GROUPS; id++)
        if (group_rules[id].form == FORM_CALENDAR && is_on(search, id))
            choice.harmonics[group_rules[id].cycle] = harmonics_of(search->spec, &group_rules[id]);
    return choice;
}

/* Trends come after the delays, or they would stand in for a short one, and hide it. */
static int choose(struct feature_search *search, struct feature_finding *finding, struct error *err)
{
    struct search_rows *rows = &search->rows;
    begin(search);
    const struct ridge_score before = ridge_table_validate(rows->table, &search->subset);
    bool has_switched = revise_groups(search, GROUP_TRENDS);
    for (int pass = 0; pass < PASSES; pass++) {
        if (delay_search_run(rows, &search->subset, &search->delays, err))
            return -1;
        if (!revise_groups(search, GROUPS))
            break;
        has_switched = true;
    }
    const struct ridge_score after = ridge_table_validate(rows->table, &search->subset);
    struct derived_feature derived[RIDGE_COLUMNS];
    const struct feature_choice choice = make_choice(search, derived);
    const bool is_worth_it = has_switched ||
                             choice.has_present != search->spec->choice.has_present ||
                             ridge_score_is_clearly_better(&after, &before);
    if (!is_worth_it || feature_choice_equal(&choice, &search->spec->choice))
        return 0;
    finding->gain = 1 - after.error / before.error;
    finding->spec = feature_spec_with_choice(search->spec, &choice, err);
    return finding->spec ? 0 : -1;
}

int feature_search_run(struct feature_finding *finding, const struct feature_spec *spec,
                       const struct dataset *window, const struct sample_source *source,
                       int64_t now, struct error *err)
{
    *finding = (struct feature_finding){0};
    if (window->count < RIDGE_FEWEST_ROWS)
        return 0;
    struct feature_search *search = calloc(1, sizeof *search);
    if (!search)
        return error_no_memory(err);
    search->spec = spec;
    int result = search_rows_read(&search->rows, spec, window, source, now, err);
    if (result == 0)
        result = choose(search, finding, err);
    search_rows_free(&search->rows);
    free(search);
    return result;
}
