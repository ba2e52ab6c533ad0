/* The step is the inputs' usual spacing, unless one of these calls for a longer one:
 * - The table would make over MOST_ROWS labelled rows, of which a round learns only the newest.
 * - Labels are rare. `features = auto` looks CHOICE_REACH steps back, which should be about as far
 *   as the label before.
 * - A step of all the table would take too long to replay. */
#include "suggest/proposal.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "base/times.h"
#include "model/monitor_config.h"
#include "model/score.h"

#define MOST_ROWS 100000
#define MOST_STEPS 1000000
#define STEPS_BETWEEN_LABELS 500
#define JITTER 0.05 /* A spacing this near to a round duration is that one. */

#define HELD_STEPS 3       /* The default of `hold`. */
#define LEAST_COVERAGE 0.5 /* Of an input, beside the best. Rows that lack it would be lost. */
#define RARE_STEPS 10      /* Between readings that count as rare. */
#define MOST_CLASSES 5     /* Of a target in whole numbers. With more, it is a quantity. */
#define LABELS_IN_A_ROUND 150

/* Of the table's span, at its end. An input that has stopped would stop every prediction. */
#define LONGEST_SILENCE 0.05

#define LINE_COLUMNS 96

static const int64_t round_durations[] = {
    MILLISECOND,
    2 * MILLISECOND,
    5 * MILLISECOND,
    10 * MILLISECOND,
    20 * MILLISECOND,
    50 * MILLISECOND,
    100 * MILLISECOND,
    200 * MILLISECOND,
    250 * MILLISECOND,
    500 * MILLISECOND,
    SECOND,
    2 * SECOND,
    3 * SECOND,
    4 * SECOND,
    5 * SECOND,
    10 * SECOND,
    15 * SECOND,
    20 * SECOND,
    30 * SECOND,
    MINUTE,
    2 * MINUTE,
    3 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    15 * MINUTE,
    20 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    4 * HOUR,
    6 * HOUR,
    8 * HOUR,
    12 * HOUR,
};

/* The least duration that people would write, such as 15m, and that is no shorter than this one. */
static int64_t round_duration_up(int64_t duration)
{
    for (size_t i = 0; i < ARRAY_LENGTH(round_durations); i++)
        if (round_durations[i] >= duration)
            return round_durations[i];
    return time_step_end(duration, DAY);
}

static bool is_input(const struct proposal *proposal, const struct proposed_channel *channel)
{
    return channel != proposal->target && !channel->left_out;
}

static const char *judge_values(const struct profile *profile, bool is_monitor)
{
    if (profile->value_count < 2)
        return "never changes";
    if (profile->is_counter)
        return "only counts up";
    if (profile->is_text && profile->value_count > PROFILE_MOST_VALUES)
        return "is free text";
    /* It may as well be a record of faults, which would explain each fault away. */
    if (is_monitor && (profile->is_text || profile->value_count == 2))
        return "is a state or a switch; if the machine is run by it, list it under inputs";
    return NULL;
}

static int check_target(struct proposed_channel *target, struct error *err)
{
    const struct profile *profile = &target->profile;
    if (profile->value_count < 2)
        return error_set(err, ERROR_BAD_REQUEST, "%s never changes, so there is nothing to learn",
                         profile->name);
    if (profile->is_text && profile->value_count > PROFILE_MOST_VALUES)
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s has over %d different words; to predict so many, list them as the "
                         "categories of a [channel] section",
                         profile->name, PROFILE_MOST_VALUES);
    target->has_categories = profile->is_text || (profile->is_whole && !target->has_unit &&
                                                  profile->value_count <= MOST_CLASSES);
    return 0;
}

/* The input whose spacing is the median of all, or else the target. NULL without memory. */
static const struct profile *find_usual_input(const struct proposal *proposal)
{
    double *spacings = calloc(proposal->count + 1, sizeof *spacings);
    size_t count = 0;
    for (size_t i = 0; spacings && i < proposal->count; i++)
        if (is_input(proposal, &proposal->channels[i]))
            spacings[count++] = (double)proposal->channels[i].profile.spacing;
    const struct profile *usual = spacings && proposal->target ? &proposal->target->profile : NULL;
    const double median = count > 0 ? score_select(spacings, count, (count - 1) / 2) : 0;
    for (size_t i = proposal->count; spacings && i-- > 0;)
        if (is_input(proposal, &proposal->channels[i]) &&
            (double)proposal->channels[i].profile.spacing == median)
            usual = &proposal->channels[i].profile;
    free(spacings);
    return usual;
}

static bool divides_horizon(const struct proposal *proposal, int64_t step)
{
    return proposal->horizon.nearest % step == 0 && proposal->horizon.farthest % step == 0;
}

static int64_t choose_step(const struct proposal *proposal, const struct profile *usual)
{
    const struct profile *clock = proposal->clock;
    const int64_t spacing = round_duration_up((int64_t)((1 - JITTER) * (double)usual->spacing));
    const double span = profile_coverage(clock, 2 * clock->long_gap);
    double least = fmax((double)clock->spacing / STEPS_BETWEEN_LABELS, span / MOST_STEPS);
    if (clock->readings > MOST_ROWS)
        least = fmax(least, span / MOST_ROWS);
    /* A whole multiple of the spacing, so that each step has as many samples. */
    int64_t step = spacing;
    while ((double)step < least || (step < DAY && step % spacing != 0))
        step = round_duration_up(step + 1);
    /* Failing that, a shorter one that suits the horizon. */
    const int64_t choices[] = {step, spacing, usual->spacing};
    for (size_t i = 0; i < ARRAY_LENGTH(choices); i++)
        if (choices[i] > 0 && divides_horizon(proposal, choices[i]))
            return choices[i];
    return step;
}

static int64_t hold_of(const struct proposal *proposal, const struct proposed_channel *channel)
{
    return channel->hold ? channel->hold : HELD_STEPS * proposal->step;
}

/* The time up to which there are rows: the newest reading of any input, and of the target. */
static int64_t end_of_rows(const struct proposal *proposal)
{
    int64_t end = INT64_MIN;
    for (size_t i = 0; i < proposal->count; i++)
        if (is_input(proposal, &proposal->channels[i]))
            end = time_later(end, profile_last(&proposal->channels[i].profile));
    return proposal->target ? time_earlier(end, profile_last(&proposal->target->profile)) : end;
}

static void judge_timing(struct proposal *proposal)
{
    const int64_t end = end_of_rows(proposal);
    const double span = fmax((double)end - (double)proposal->clock->times[0], 0);
    double best = 0;
    for (size_t i = 0; i < proposal->count; i++) {
        struct proposed_channel *channel = &proposal->channels[i];
        if (!is_input(proposal, channel))
            continue;
        if (2 * channel->profile.long_gap > HELD_STEPS * proposal->step)
            channel->hold = round_duration_up(2 * channel->profile.long_gap);
        const int64_t hold = hold_of(proposal, channel);
        if ((double)end - (double)profile_last(&channel->profile) >
            (double)hold + LONGEST_SILENCE * span)
            channel->left_out = "stops before the table ends";
        else
            best = fmax(best, profile_coverage(&channel->profile, hold));
    }
    for (size_t i = 0; i < proposal->count; i++) {
        struct proposed_channel *channel = &proposal->channels[i];
        const int64_t spacing = channel->profile.spacing;
        if (!is_input(proposal, channel))
            continue;
        if (proposal->target && spacing > RARE_STEPS * proposal->step &&
            2 * spacing > proposal->clock->spacing &&
            proposal->clock->spacing > RARE_STEPS * proposal->step)
            channel->left_out = "comes as seldom as the target, and probably as late";
        else if (profile_coverage(&channel->profile, hold_of(proposal, channel)) <
                 LEAST_COVERAGE * best)
            channel->left_out = "is missing for over half of the time";
    }
}

/* How far its newest reading lies in the future. */
static int64_t reach_of(const struct proposal *proposal, const struct proposed_channel *channel)
{
    return time_add(profile_last(&channel->profile), -proposal->now);
}

/* An input that goes on into the future is a forecast or a schedule. If the target does too, the
 * table's zone is wrong, which `import` will say. */
static void find_known_inputs(struct proposal *proposal)
{
    const int64_t horizon = proposal->horizon.farthest;
    if (reach_of(proposal, proposal->target) > 0)
        return;
    for (size_t i = 0; i < proposal->count; i++) {
        struct proposed_channel *channel = &proposal->channels[i];
        if (!is_input(proposal, channel) || reach_of(proposal, channel) <= 0)
            continue;
        channel->ahead = round_duration_up(reach_of(proposal, channel));
        channel->is_known = horizon > 0 && channel->ahead >= horizon;
    }
}

/* After the target or, so that two machines' monitors differ, the file. It needs no quotes in a
 * shell, since commands take it. */
static void choose_name(struct proposal *proposal)
{
    size_t length = 0;
    const char *name = proposal->target ? proposal->target->profile.name : basename(proposal->path);
    const char *end = name + strcspn(name, proposal->target ? "" : ".");
    for (const char *at = name; at < end && length < PROPOSAL_NAME_SIZE - 2; at++) {
        if (!isalnum((unsigned char)*at))
            continue;
        if (length > 0 && !isalnum((unsigned char)at[-1]))
            proposal->name[length++] = '_';
        proposal->name[length++] = (char)tolower((unsigned char)*at);
    }
    if (length == 0)
        snprintf(proposal->name, sizeof proposal->name, proposal->target ? "model" : "machine");
}

int proposal_make(struct proposal *proposal, struct error *err)
{
    if (proposal->target && check_target(proposal->target, err))
        return -1;
    size_t inputs = 0;
    for (size_t i = 0; i < proposal->count; i++) {
        struct proposed_channel *channel = &proposal->channels[i];
        if (channel == proposal->target)
            continue;
        channel->left_out = judge_values(&channel->profile, !proposal->target);
        if (!channel->left_out && !proposal->target && inputs == MONITOR_MOST_CHANNELS)
            channel->left_out = "is beyond the limit of one monitor; give it another";
        channel->has_categories = channel->profile.is_text;
        inputs += !channel->left_out;
    }
    if (inputs == 0 && proposal->horizon.farthest == 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         proposal->target ? "no other column varies as a sensor does; to forecast "
                                            "the target from its own past, give --horizon"
                                          : "no column varies as a sensor does");
    const struct profile *usual = find_usual_input(proposal);
    if (!usual)
        return error_no_memory(err);
    proposal->clock = proposal->target ? &proposal->target->profile : usual;
    proposal->step = choose_step(proposal, usual);
    char step[UNITS_TEXT_SIZE];
    if (!divides_horizon(proposal, proposal->step))
        return error_set(err, ERROR_CONFIG, "--horizon must be a multiple of the table's step, %s",
                         duration_format(proposal->step, step));
    judge_timing(proposal);
    if (proposal->target)
        find_known_inputs(proposal);
    const double between = (double)time_later(proposal->clock->spacing, proposal->step);
    proposal->retrain_every =
        round_duration_up((int64_t)fmax(HOUR, fmin(LABELS_IN_A_ROUND * between, 7.0 * DAY)));
    choose_name(proposal);
    return 0;
}

/* Returns the columns that it has taken. */
static size_t write_quoted(FILE *out, const char *text)
{
    bool is_plain = true;
    for (const char *at = text; *at; at++)
        is_plain &= !strchr(",;#=:\"'[]", *at);
    if (is_plain)
        return (size_t)fprintf(out, "%s", text);
    putc('"', out);
    for (const char *at = text; *at; at++)
        fprintf(out, *at == '"' ? "%c\"" : "%c", *at);
    putc('"', out);
    return strlen(text) + 2;
}

/* A name that the configuration would take for a pattern or a count gets another, and this one as
 * its `from`. */
static const char *safe_name(const char *name, char safe[NAME_SIZE])
{
    snprintf(safe, NAME_SIZE, "%s", name);
    for (char *at = safe; (at = strpbrk(at, "*?{}")); at++)
        *at = '_';
    return safe;
}

/* Continues a list that has reached *column, which is 0 before its first item. */
static void write_item(FILE *out, const char *key, const char *item, size_t *column)
{
    if (*column == 0)
        *column = (size_t)fprintf(out, "%s = ", key);
    else if (*column + strlen(item) > LINE_COLUMNS)
        *column = (size_t)fprintf(out, ",\n    ");
    else
        *column += (size_t)fprintf(out, ", ");
    *column += write_quoted(out, item);
}

static void write_channel(FILE *out, const struct proposed_channel *channel)
{
    const struct profile *profile = &channel->profile;
    char name[NAME_SIZE], text[UNITS_TEXT_SIZE];
    const bool is_renamed = strcmp(safe_name(profile->name, name), profile->name) != 0;
    if (!is_renamed && !channel->has_categories && !channel->hold && !channel->ahead &&
        profile->marker_count == 0)
        return;
    fputs("[channel ", out);
    write_quoted(out, name);
    fputs("]\n", out);
    if (is_renamed) {
        write_item(out, "from", profile->name, &(size_t){0});
        putc('\n', out);
    }
    if (profile->marker_count > 0) {
        fputs("; These lie far from all other readings.\n", out);
        for (size_t i = 0, column = 0; i < profile->marker_count; i++)
            write_item(out, "missing", number_format(profile->markers[i], text), &column);
        putc('\n', out);
    }
    if (channel->hold)
        fprintf(out, "; It reports seldom, so a reading stands for this long.\nhold = %s\n",
                duration_format(channel->hold, text));
    if (channel->ahead)
        fprintf(out,
                "; It has values for the future, as a forecast or a schedule has.\nahead = %s\n",
                duration_format(channel->ahead, text));
    if (channel->has_categories && !profile->is_text)
        fputs("; Without this key it is predicted as a quantity, and not as a state.\n", out);
    size_t column = 0;
    for (size_t i = 0; channel->has_categories && i < profile->value_count; i++)
        write_item(out, "categories", profile->values[i], &column);
    fputs(column ? "\n\n" : "\n", out);
}

static void write_inputs(FILE *out, const struct proposal *proposal, const char *key,
                         bool are_known)
{
    char name[NAME_SIZE];
    size_t column = 0;
    for (size_t i = 0; i < proposal->count; i++) {
        const struct proposed_channel *channel = &proposal->channels[i];
        if (is_input(proposal, channel) && channel->is_known == are_known)
            write_item(out, key, safe_name(channel->profile.name, name), &column);
    }
    fputs(column ? "\n" : "", out);
}

void proposal_write(const struct proposal *proposal, FILE *out)
{
    char name[NAME_SIZE], text[UNITS_TEXT_SIZE];
    fputs("[store]\npack_after = 0s\n\n", out);
    for (size_t i = 0; i < proposal->count; i++)
        if (!proposal->channels[i].left_out)
            write_channel(out, &proposal->channels[i]);

    fprintf(out, "[%s %s]\n", proposal->target ? "model" : "monitor", proposal->name);
    for (size_t i = 0; i < proposal->count; i++)
        if (proposal->channels[i].left_out)
            fprintf(out, "; Left out: %s %s.\n", proposal->channels[i].profile.name,
                    proposal->channels[i].left_out);
    fputs(
        proposal->target
            ? "; Remove any input that will not be measured when you need the prediction.\n"
            : "; Move setpoints and the weather to the key inputs, so that they are not blamed.\n",
        out);
    write_inputs(out, proposal, proposal->target ? "inputs" : "channels", false);
    write_inputs(out, proposal, "known", true);
    if (proposal->target) {
        write_item(out, "target", safe_name(proposal->target->profile.name, name), &(size_t){0});
        fputs("\nfeatures = auto\n", out);
        if (proposal->zone)
            fprintf(out, "zone = %s\n", proposal->zone);
    }
    fprintf(out, "step = %s\n", duration_format(proposal->step, text));
    const struct horizon_range *horizon = &proposal->horizon;
    if (horizon->nearest)
        fprintf(out, "horizon = %s-%s\n", duration_format(horizon->nearest, name),
                duration_format(horizon->farthest, text));
    else if (horizon->farthest)
        fprintf(out, "horizon = %s\n", duration_format(horizon->farthest, text));
    fprintf(out, "retrain_every = %s\n", duration_format(proposal->retrain_every, text));
}
