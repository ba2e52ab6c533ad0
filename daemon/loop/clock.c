/* The process's one timeline, fed from the system's clocks. base/timeline.c has the algorithm.
 *
 * Nothing announces a step of the system clock here. Every call reads both clocks and advances the
 * timeline, so the first caller after a step finds it. The clocks are read under the lock, or two
 * threads could hand in their readings out of order. */
#include "loop/clock.h"

#include <pthread.h>
#include <time.h>

/* The true date cannot be before the day of the build, so a clock that says so has not been set. */
#define BUILD_TIME (TANHD_BUILD_DAY * DAY)
/* How long a build may be in use. A sender that dates its samples later than that is wrong too. */
#define LONGEST_LIFE (DAY * 365 * 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct timeline timeline;

static struct clock_reading read_clocks(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (struct clock_reading){now.tv_sec * SECOND + now.tv_nsec, clock_monotonic()};
}

void clock_start(const struct timeline_marks *marks)
{
    pthread_mutex_lock(&lock);
    timeline_start(&timeline, marks, BUILD_TIME, read_clocks());
    pthread_mutex_unlock(&lock);
}

struct timeline clock_timeline(void)
{
    pthread_mutex_lock(&lock);
    timeline_advance(&timeline, read_clocks());
    const struct timeline copy = timeline;
    pthread_mutex_unlock(&lock);
    return copy;
}

int64_t clock_wall(void)
{
    pthread_mutex_lock(&lock);
    const int64_t time = timeline_advance(&timeline, read_clocks());
    pthread_mutex_unlock(&lock);
    return time;
}

int64_t clock_monotonic(void)
{
    return (int64_t)uv_hrtime();
}

int64_t clock_to_wall(int64_t monotonic)
{
    return time_add(clock_wall(), monotonic - clock_monotonic());
}

int64_t clock_wall_ms(void)
{
    const int64_t now = clock_wall();
    return now - time_phase(now, MILLISECOND);
}

bool clock_is_trusted(void)
{
    const struct timeline now = clock_timeline();
    return timeline_is_trusted(&now);
}

int64_t clock_rows_until(void)
{
    const struct timeline now = clock_timeline();
    if (timeline_is_trusted(&now))
        return now.time;
    return time_add(now.time > BUILD_TIME ? now.time : BUILD_TIME, LONGEST_LIFE);
}

/* libuv counts whole milliseconds from the start of the loop's turn. Updating its time and rounding
 * up keep the timer from firing early. */
void clock_set_timer(uv_timer_t *timer, uv_timer_cb on_time, int64_t delay)
{
    uv_update_time(timer->loop);
    uv_timer_start(timer, on_time, delay > 0 ? (uint64_t)(delay / MILLISECOND) + 1 : 0, 0);
}
