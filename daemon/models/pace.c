#include "models/pace.h"

#include <stdio.h>

#include "base/times.h"
#include "base/units.h"
#include "loop/log.h"

/* A round is slow once it has worked for JUDGED_AFTER and looks like taking SLOW in all. It is far
 * too slow if it takes longer than that and `retrain_every`, or than LONGEST_USUAL_ROUND. */
#define JUDGED_AFTER (2 * SECOND)
#define SLOW MINUTE
#define LONGEST_USUAL_ROUND (15 * MINUTE)
#define OVERDUE_AFTER (15 * MINUTE)

#define REMEDY "Lower its steps, members, layers or window."
#define TEXT_SIZE 1024

static bool is_too_slow(const struct model *model, int64_t duration)
{
    return duration > SLOW &&
           (duration > model->settings->retrain_every || duration > LONGEST_USUAL_ROUND);
}

static const char *describe_wait(const struct pace *pace, const struct model *model, int64_t now,
                                 char *text, size_t size)
{
    char duration[UNITS_TEXT_SIZE];
    snprintf(text, size,
             "A round of %s has been due for %s, while other models train. Give them a longer "
             "retrain_every, or fewer steps.",
             model->settings->name, duration_format_rounded(now - pace->due_since, duration));
    return text;
}

static const char *describe_round(const struct pace *pace, const struct model *model, char *text,
                                  size_t size)
{
    char duration[UNITS_TEXT_SIZE];
    snprintf(text, size, "The round of %s is far too slow: it will take %s or more. " REMEDY,
             model->settings->name, duration_format_rounded(pace->duration, duration));
    return text;
}

void pace_follow_wait(struct pace *pace, const struct model *model, bool is_due, int64_t now)
{
    if (!is_due) {
        *pace = (struct pace){0};
    } else if (pace->due_since == 0) {
        pace->due_since = now;
    } else if (!pace->is_overdue && now - pace->due_since > OVERDUE_AFTER) {
        char text[TEXT_SIZE];
        pace->is_overdue = true;
        log_warning("%s", describe_wait(pace, model, now, text, sizeof text));
    }
}

void pace_follow_round(struct pace *pace, const struct model *model, struct round_progress progress)
{
    if (progress.remaining == 0 || progress.elapsed < JUDGED_AFTER)
        return;
    pace->duration = progress.elapsed + progress.remaining;
    pace->is_slow |= pace->duration > SLOW;
    if (!pace->is_too_slow && is_too_slow(model, pace->duration)) {
        char text[TEXT_SIZE];
        pace->is_too_slow = true;
        log_warning("%s", describe_round(pace, model, text, sizeof text));
    }
}

void pace_describe(const struct pace *pace, const struct model *model,
                   const struct round_report *last, int64_t now, char *text, size_t size)
{
    const int64_t taken = (int64_t)(last->seconds * SECOND);
    char duration[UNITS_TEXT_SIZE];
    text[0] = '\0';
    if (pace->is_too_slow)
        describe_round(pace, model, text, size);
    else if (pace->is_overdue)
        describe_wait(pace, model, now, text, size);
    else if (!model->outdated && is_too_slow(model, taken))
        snprintf(text, size, "The last round of %s was far too slow: it took %s. " REMEDY,
                 model->settings->name, duration_format_rounded(taken, duration));
}
