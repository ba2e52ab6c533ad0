#include "loop/clock.h"

#include <time.h>

#include "base/times.h"

int64_t clock_wall(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_monotonic(void)
{
    return (int64_t)uv_hrtime();
}

int64_t clock_to_wall(int64_t monotonic)
{
    return time_add(clock_wall(), monotonic - clock_monotonic());
}

bool clock_is_trusted(int64_t now, int64_t newest_arrival)
{
    return now >= TANHD_BUILD_DAY * DAY && now >= newest_arrival;
}

void clock_set_timer(uv_timer_t *timer, uv_timer_cb on_time, int64_t delay)
{
    uv_update_time(timer->loop);
    uv_timer_start(timer, on_time, delay > 0 ? (uint64_t)(delay / MILLISECOND) + 1 : 0, 0);
}
