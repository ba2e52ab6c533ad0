#include "train/gpu_share.h"

#include <math.h>
#include <pthread.h>
#include <time.h>

/* The GPU may be busy for this long before a rest is due. A rest for each short launch would cost
 * more in waking than it is worth. */
#define BUSY_WITHOUT_REST (GPU_SLICE_SECONDS / 2)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned busy_threads;
static double debt, debt_at; /* Seconds of rest, and when that was so. */

double runner_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double rest_for(double busy, double share)
{
    return busy * (1 - share) / share;
}

static void update_debt(double share)
{
    const double now = runner_clock(), passed = now - debt_at;
    debt = fmax(debt + (busy_threads > 0 ? rest_for(passed, share) : -passed), 0);
    debt_at = now;
}

void gpu_share_begin(double share)
{
    pthread_mutex_lock(&lock);
    for (update_debt(share); debt > rest_for(BUSY_WITHOUT_REST, share); update_debt(share)) {
        const struct timespec rest = {(time_t)debt, (long)(fmod(debt, 1) * 1e9)};
        pthread_mutex_unlock(&lock);
        nanosleep(&rest, NULL);
        pthread_mutex_lock(&lock);
    }
    busy_threads++;
    pthread_mutex_unlock(&lock);
}

void gpu_share_end(double share)
{
    pthread_mutex_lock(&lock);
    update_debt(share);
    busy_threads--;
    pthread_mutex_unlock(&lock);
}
