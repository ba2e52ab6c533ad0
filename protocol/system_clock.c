#include "protocol/system_clock.h"

#include <time.h>

#include "base/times.h"

static int64_t read_clock(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t system_clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t system_clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void system_clock_sleep(int64_t duration)
{
    if (duration > 0)
        nanosleep(&(struct timespec){duration / SECOND, duration % SECOND}, NULL);
}
