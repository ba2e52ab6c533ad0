#include "backtest/stretch.h"

#include <math.h>

#include "base/times.h"

#define WEIGH_EVERY (STRETCH_STEPS / 4)

const struct stretch_row *stretch_row(const struct stretch *stretch, size_t index)
{
    return &stretch->ring[(stretch->first + index) % STRETCH_STEPS];
}

static void weigh_last(struct stretches *stretches)
{
    double errors = 0;
    for (size_t i = 0; i < stretches->last.count; i++) {
        const struct outcome *outcome = &stretch_row(&stretches->last, i)->outcome;
        /* The middle counts double, so that the trouble is shown with what led to it and followed.
         */
        const double weight = 2 - fabs(2 * (double)i / STRETCH_STEPS - 1);
        if (!isnan(outcome->actual))
            errors += weight * outcome_error(outcome, outcome->predicted, stretches->classes);
    }
    if (errors > stretches->worst_errors) {
        stretches->worst_errors = errors;
        stretches->worst = stretches->last;
    }
    stretches->unweighed = 0;
}

static bool oldest_must_go(const struct stretches *stretches, int64_t time)
{
    return stretches->last.count > 0 &&
           time_add(time, -stretch_row(&stretches->last, 0)->time) / stretches->step >=
               STRETCH_STEPS;
}

void stretches_add(struct stretches *stretches, int64_t time, const struct outcome *outcome)
{
    struct stretch *last = &stretches->last;
    const bool follows_gap = last->count > 0 && time_add(stretch_row(last, last->count - 1)->time,
                                                         stretches->step) < time;
    if (follows_gap || stretches->unweighed == WEIGH_EVERY)
        weigh_last(stretches);
    while (oldest_must_go(stretches, time)) {
        last->first++;
        last->count--;
    }
    last->ring[(last->first + last->count++) % STRETCH_STEPS] =
        (struct stretch_row){time, *outcome};
    stretches->unweighed++;
}

void stretches_finish(struct stretches *stretches)
{
    weigh_last(stretches);
}
