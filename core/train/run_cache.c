#include "train/run_cache.h"

#include <pthread.h>
#include <string.h>

#define MOST_RUNS 8
#define MOST_FLOATS (1 << 20) /* Of a job's rows, and of its parameters, if its run is kept. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cached_run runs[MOST_RUNS]; /* Oldest first. */
static size_t count;

static struct cached_run remove_run(size_t index)
{
    const struct cached_run removed = runs[index];
    memmove(runs + index, runs + index + 1, (--count - index) * sizeof *runs);
    return removed;
}

static bool take_fitting(struct cached_run *wanted, const struct tanhd_job *job)
{
    pthread_mutex_lock(&lock);
    for (size_t i = count; !wanted->run && i-- > 0;)
        if (runs[i].backend == wanted->backend && runs[i].fp32 == wanted->fp32 &&
            runs[i].max_shared_memory == wanted->max_shared_memory &&
            tanhd_run_fits(runs[i].run, job))
            *wanted = remove_run(i);
    pthread_mutex_unlock(&lock);
    return wanted->run != NULL;
}

int run_cache_take(struct cached_run *taken, const struct tanhd_job *job,
                   enum tanhd_backend backend, const struct tanhd_options *options,
                   struct tanhd_error *err)
{
    *taken =
        (struct cached_run){NULL, backend, options->fp32, options->max_shared_memory, .slice = 1};
    if (take_fitting(taken, job)) {
        if (tanhd_run_restart(taken->run, job, err) == 0)
            return 0;
        tanhd_run_close(taken->run);
        return -1;
    }
    taken->run = tanhd_run_open(job, backend, options, err);
    taken->is_small =
        taken->run &&
        job->features.rows * (job->features.columns + job->labels.columns) <= MOST_FLOATS &&
        job->member_count * tanhd_graph_parameters(job->graph) <= MOST_FLOATS;
    return taken->run ? 0 : -1;
}

void run_cache_give_back(const struct cached_run *taken)
{
    struct tanhd_run *unwanted = taken->run;
    if (taken->is_small && tanhd_backend_is_gpu(taken->backend)) {
        pthread_mutex_lock(&lock);
        unwanted = count == MOST_RUNS ? remove_run(0).run : NULL;
        runs[count++] = *taken;
        pthread_mutex_unlock(&lock);
    }
    tanhd_run_close(unwanted);
}
