/* Counting samples gives their times only for a while: a sensor's clock may be off by a percent,
 * and samples may be lost on the way. So the count is compared with the time of arrival. The *lag*
 * is how much later the newest frame has come than the count says it was measured.
 *
 * Buffers only ever add to the lag, so its least value over a second is the count's own error. That
 * is corrected a little at a time, as NTP slews a clock.
 *
 * A large lag is either a delay or a loss. After a delay the backlog comes in a rush, and the lag
 * falls back. After a loss it stays. The samples are held until it is clear which. At the start
 * they are held likewise, since the first reads may be a backlog too. */
#include "waveform/sample_clock.h"

#include "waveform/spec.h"

#define SEND_EVERY (500 * MILLISECOND)

/* A backlog is over once the lag has not fallen by GAIN for PATIENCE. */
#define GAIN (50 * MILLISECOND)
#define PATIENCE (500 * MILLISECOND)
#define LONGEST_SETTLING (3 * SECOND)

#define CORRECT_EVERY SECOND
#define SLEW_DIVISOR 20              /* A correction is at most 5% of the time since the last. */
#define TOLERATED (10 * MILLISECOND) /* Less is the scheduler's noise. */

/* Samples that are dated this far ahead make it settle anew, and give up if that keeps happening.
 */
#define EARLY SECOND
#define MOST_EARLY_STARTS 3
#define EARLY_FORGIVEN MINUTE

static void enter(struct sample_clock *clock, int state, int64_t lag, int64_t now)
{
    clock->state = state;
    clock->state_since = clock->gained_at = now;
    clock->least_lag = clock->gained_lag = lag;
}

void sample_clock_note(struct sample_clock *clock, uint64_t frames, int64_t now)
{
    clock->held += frames;
    if (clock->state == SAMPLE_CLOCK_IDLE)
        clock->origin = now;
    const int64_t lag = now - clock->origin - waveform_duration(clock->rate, clock->held);
    if (clock->state == SAMPLE_CLOCK_IDLE) {
        enter(clock, SAMPLE_CLOCK_SETTLING, lag, now);
    } else if (clock->state != SAMPLE_CLOCK_SETTLING && lag < -EARLY) {
        clock->early_starts =
            now - clock->state_since < EARLY_FORGIVEN ? clock->early_starts + 1 : 1;
        enter(clock, SAMPLE_CLOCK_SETTLING, lag, now);
    } else if (clock->state == SAMPLE_CLOCK_RUNNING && lag > SAMPLE_CLOCK_LATE) {
        enter(clock, SAMPLE_CLOCK_BEHIND, lag, now);
    } else if (clock->state == SAMPLE_CLOCK_BEHIND && lag <= SAMPLE_CLOCK_LATE) {
        enter(clock, SAMPLE_CLOCK_RUNNING, lag, now);
    }
    clock->lag = lag;
    clock->least_lag = time_earlier(clock->least_lag, lag);
    if (lag < clock->gained_lag - GAIN) {
        clock->gained_lag = lag;
        clock->gained_at = now;
    }
}

static void correct(struct sample_clock *clock, int64_t now)
{
    const int64_t most = (now - clock->corrected_at) / SLEW_DIVISOR, error = clock->least_lag;
    if (now - clock->corrected_at < CORRECT_EVERY || error == INT64_MAX)
        return;
    if (error > TOLERATED || error < -TOLERATED)
        clock->origin += time_later(-most, time_earlier(error, most));
    clock->least_lag = INT64_MAX;
    clock->corrected_at = now;
}

struct sample_verdict sample_clock_decide(struct sample_clock *clock, int64_t now, bool has_ended)
{
    const int64_t duration = waveform_duration(clock->rate, clock->held);
    struct sample_verdict verdict = {SAMPLES_SEND, .follows = clock->follows};
    if (clock->early_starts >= MOST_EARLY_STARTS)
        return (struct sample_verdict){.action = SAMPLES_TOO_FAST};
    if (clock->held == 0)
        return (struct sample_verdict){.action = SAMPLES_HOLD};
    if (clock->state == SAMPLE_CLOCK_RUNNING) {
        /* While a backlog comes, the lag is not yet the count's error. */
        if (!has_ended && (now - clock->sent_at < SEND_EVERY || now - clock->gained_at < GAIN))
            return (struct sample_verdict){.action = SAMPLES_HOLD};
        correct(clock, now);
    } else {
        const bool is_behind = clock->state == SAMPLE_CLOCK_BEHIND;
        if (!has_ended && now - clock->gained_at < PATIENCE &&
            (is_behind || now - clock->state_since < LONGEST_SETTLING))
            return (struct sample_verdict){.action = SAMPLES_HOLD};
        const int64_t least = clock->least_lag, risen = clock->lag - least;
        const bool has_fallen_behind = !is_behind && risen > SAMPLE_CLOCK_LATE;
        clock->origin += least;
        clock->corrected_at = now;
        if (has_fallen_behind && !has_ended) {
            enter(clock, SAMPLE_CLOCK_BEHIND, risen, now);
            return (struct sample_verdict){.action = SAMPLES_HOLD};
        }
        if (is_behind || has_fallen_behind)
            verdict = (struct sample_verdict){SAMPLES_DROP,
                                              .lost = duration + (is_behind ? least : risen)};
        enter(clock, SAMPLE_CLOCK_RUNNING, 0, now);
        clock->least_lag = INT64_MAX;
    }
    verdict.time = clock->origin;
    clock->origin += duration;
    clock->held = 0;
    clock->follows = verdict.action == SAMPLES_SEND;
    clock->sent_at = now;
    return verdict;
}
