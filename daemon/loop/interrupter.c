#include "loop/interrupter.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/times.h"

#ifndef sigev_notify_thread_id /* The manual's name, which older versions of glibc lack. */
#define sigev_notify_thread_id _sigev_un._tid
#endif

static void on_signal(int number)
{
    (void)number;
}

int interrupter_start(struct interrupter *interrupter, int64_t period, struct error *err)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_signal}, NULL); /* No SA_RESTART. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
    event.sigev_notify_thread_id = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &interrupter->timer))
        return error_set(err, ERROR_SYSTEM, "make a timer: %s", strerror(errno));
    const struct timespec span = {period / SECOND, period % SECOND};
    timer_settime(interrupter->timer, 0, &(struct itimerspec){span, span}, NULL);
    return 0;
}

void interrupter_stop(struct interrupter *interrupter)
{
    const int cause = errno;
    timer_delete(interrupter->timer);
    errno = cause;
}
