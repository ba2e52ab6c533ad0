/* Axis ticks, by the "nice numbers" method. The range is divided by the most steps that an axis may
 * have, and the result is rounded up to a step that people count in. Ticks lie on its multiples.
 *
 * For values, that step is 1, 2 or 5 times a power of ten. For times it is a round duration up to
 * 14 days, and beyond that a number of calendar months, which differ in length. A page has no
 * script to measure text with, so if the labels would touch on a phone, every second one is hidden
 * there. */
#include "report/axis.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/times.h"
#include "model/score.h"

#define FAR_OUT 30  /* Times the range of the bulk of the values. */
#define MARGIN 0.04 /* Of the range, on either side. */
#define MOST_VALUE_STEPS 7
#define MOST_TIME_STEPS 9
#define PHONE_CHARACTERS 36 /* That fit along an axis. */
#define MONTH_DAYS 30.4
#define HIGHEST_SCORE 1e6 /* Beyond this, one is drawn at the edge. */
#define LOWEST_LIMIT 0.35 /* The least share of an axis that the scores up to 1 get. */

/* The bulk is what remains without the outer 1% at each end, and two values more. Of fewer than 20
 * values, none is left out. */
struct axis_range axis_range_of(double *values, size_t count)
{
    score_sort(values, count);
    const size_t few = count < 20 ? 0 : 2 + count / 100;
    const double low = values[few], high = values[count - 1 - few], reach = FAR_OUT * (high - low);
    size_t first = 0, last = count - 1;
    while (reach > 0 && values[first] < low - reach)
        first++;
    while (reach > 0 && values[last] > high + reach)
        last--;
    return (struct axis_range){values[first], values[last]};
}

struct axis_range axis_range_padded(struct axis_range range)
{
    const double size = fmax(fabs(range.low), fabs(range.high));
    double margin = MARGIN * (range.high - range.low);
    if (size < 1e-290)
        margin = 1;
    else if (margin < 1e-14 * size) /* Too little for ticks to differ. */
        margin = MARGIN * size;
    return (struct axis_range){range.low - margin, range.high + margin};
}

/* The first of 1, 2, 5, 10, ... and their like below 1 that is at least `least`. */
static double round_step(double least)
{
    const double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

/* With the digits that tell it from its neighbours. `size` is that of the largest on its axis. */
static void label_value(struct axis_tick *tick, double value, double step, double size,
                        const char *unit)
{
    const int last_digit = (int)floor(log10(step) + 1e-9);
    if (last_digit >= -5 && last_digit <= 4)
        snprintf(tick->label, sizeof tick->label, "%.*f%s", last_digit < 0 ? -last_digit : 0, value,
                 unit);
    else
        snprintf(tick->label, sizeof tick->label, "%.*g%s",
                 (int)fmin(floor(log10(size)) - last_digit + 1, 17), value, unit);
}

struct axis_ticks axis_value_ticks(struct axis_range range, bool shares)
{
    const double scale = shares ? 100 : 1, low = scale * range.low, high = scale * range.high;
    const double step = round_step((high - low) / MOST_VALUE_STEPS), first = ceil(low / step);
    struct axis_ticks ticks = {0};
    for (; ticks.count < AXIS_MOST_TICKS; ticks.count++) {
        const double value = (first + (double)ticks.count) * step;
        if (value > high + 1e-9 * step)
            break;
        struct axis_tick *tick = &ticks.items[ticks.count];
        tick->place = (value - low) / (high - low);
        label_value(tick, value, step, fmax(fabs(low), fabs(high)), shares ? "%" : "");
    }
    return ticks;
}

struct score_axis axis_for_scores(double highest)
{
    const double least = fmin(fmax(highest, 2), HIGHEST_SCORE);
    const double top = least <= 100 ? round_step(least) : pow(10, ceil(log10(least)));
    return (struct score_axis){top, .limit = fmax(1 / (1 + log(top)), LOWEST_LIMIT)};
}

double axis_score_place(struct score_axis axis, double score)
{
    if (score <= 1)
        return MARGIN + (axis.limit - MARGIN) * fmax(score, 0);
    return axis.limit + (1 - axis.limit) * fmin(log(score) / log(axis.top), 1);
}

static void add_score_tick(struct axis_ticks *ticks, struct score_axis axis, double score)
{
    struct axis_tick *tick = &ticks->items[ticks->count++];
    tick->place = axis_score_place(axis, score);
    snprintf(tick->label, sizeof tick->label, "%g", score);
}

struct axis_ticks axis_score_ticks(struct score_axis axis)
{
    struct axis_ticks ticks = {0};
    add_score_tick(&ticks, axis, 0);
    add_score_tick(&ticks, axis, 0.5);
    double score = 1;
    while (score < 1.01 * axis.top && ticks.count < AXIS_MOST_TICKS) {
        add_score_tick(&ticks, axis, score);
        score = axis.top <= 100 ? round_step(1.5 * score) : 10 * score;
    }
    return ticks;
}

static struct tm calendar_of(int64_t time)
{
    const time_t seconds = time / SECOND - (time % SECOND < 0);
    struct tm parts;
    gmtime_r(&seconds, &parts);
    return parts;
}

/* A tick that begins a day or a year is named after that. */
static void label_time(struct axis_tick *tick, int64_t time, int64_t step)
{
    const struct tm parts = calendar_of(time);
    const int64_t fraction = time_phase(time, SECOND);
    if (fraction > 0) {
        int end = snprintf(tick->label, sizeof tick->label, ".%09d", (int)fraction);
        while (tick->label[end - 1] == '0')
            tick->label[--end] = '\0';
    } else if (step < MINUTE)
        strftime(tick->label, sizeof tick->label, "%H:%M:%S", &parts);
    else if (time_phase(time, DAY) > 0)
        strftime(tick->label, sizeof tick->label, "%H:%M", &parts);
    else if (step < 28 * DAY)
        strftime(tick->label, sizeof tick->label, "%b %e", &parts);
    else if (parts.tm_mon > 0)
        strftime(tick->label, sizeof tick->label, "%b", &parts);
    else
        strftime(tick->label, sizeof tick->label, "%Y", &parts);
}

struct time_axis {
    struct plot_span span;
    struct axis_ticks ticks;
    size_t anchor; /* A tick that names a day or a year, which a phone should show. */
};

static void add_time_tick(struct time_axis *axis, int64_t time, int64_t step, bool is_anchor)
{
    if (time < axis->span.from || time > axis->span.to || axis->ticks.count == AXIS_MOST_TICKS)
        return;
    if (is_anchor)
        axis->anchor = axis->ticks.count;
    struct axis_tick *tick = &axis->ticks.items[axis->ticks.count++];
    tick->place = plot_span_place(axis->span, time);
    label_time(tick, time, step);
}

static void add_even_ticks(struct time_axis *axis, double least)
{
    int64_t step = axis->span.to > axis->span.from ? 1 : SECOND;
    while ((double)step < least)
        step = plot_next_round_duration(step);
    int64_t time = time_step_end(axis->span.from, step);
    for (int i = 0; i < AXIS_MOST_TICKS && time < INT64_MAX; i++, time = time_add(time, step))
        add_time_tick(axis, time, step, time_phase(time, DAY) == 0);
}

static void add_month_ticks(struct time_axis *axis, double least)
{
    static const int steps[] = {1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200};
    size_t choice = 0;
    while (choice + 1 < ARRAY_LENGTH(steps) && steps[choice] * MONTH_DAYS * (double)DAY < least)
        choice++;
    const struct tm from = calendar_of(axis->span.from);
    int month = ((1900 + from.tm_year) * 12 + from.tm_mon) / steps[choice] * steps[choice];
    for (int i = 0; i <= AXIS_MOST_TICKS; i++, month += steps[choice]) {
        const struct civil_time first = {.year = month / 12, .month = month % 12 + 1, .day = 1};
        int64_t time;
        if (time_from_civil(&first, &time))
            add_time_tick(axis, time, 31 * DAY, first.month == 1);
    }
}

static bool crowd_a_phone(const struct axis_ticks *ticks)
{
    for (const struct axis_tick *tick = ticks->items + 1; tick < ticks->items + ticks->count;
         tick++) {
        const double needed = (double)(strlen(tick[-1].label) + strlen(tick->label)) / 2 + 1;
        if ((tick->place - tick[-1].place) * PHONE_CHARACTERS < needed)
            return true;
    }
    return false;
}

struct axis_ticks axis_time_ticks(struct plot_span span)
{
    struct time_axis axis = {.span = span};
    const double least = ((double)span.to - (double)span.from) / MOST_TIME_STEPS;
    if (least > (double)(14 * DAY))
        add_month_ticks(&axis, least);
    else
        add_even_ticks(&axis, least);
    const bool is_crowded = crowd_a_phone(&axis.ticks);
    for (size_t i = 0; is_crowded && i < axis.ticks.count; i++)
        axis.ticks.items[i].is_minor = i % 2 != axis.anchor % 2;
    return axis.ticks;
}
