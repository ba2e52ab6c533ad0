#include "trainer/worker.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <uv.h>

#include "base/array.h"
#include "base/times.h"
#include "protocol/client.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include "store/alarm_table.h"
#include "store/mark_table.h"
#include "store/models.h"
#include "train/monitor_round.h"
#include "train/round.h"
#include "trainer/wire.h"

#define NICENESS 10
#define PROGRESS_EVERY (100 * MILLISECOND)
#define EXIT_SECONDS 20 /* For a GPU driver that hangs while the process ends. */

/* Touching fresh memory takes a tenth of a round, so some that is freed stays for the next. Larger
 * blocks are often used only in part, and are cheaper fresh than cleared. */
#define KEPT_MEMORY (16 << 20)
#define LARGE_BLOCK (2 << 20)

/* What the rounds of this process share. Each round has a thread. */
struct trainer_process {
    struct stream daemon;
    pthread_mutex_t sending;

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t changed;
    size_t rounds;
    unsigned cores_in_use;
};

struct round {
    struct trainer_process *process;
    json_int_t number;
    struct train_request request;
    unsigned cores; /* That it holds. */
    struct runner runner;
    char kernel_cache[PATH_MAX];
    uint64_t reported_at;
    bool opening;
    double part_done; /* Of the job at hand. */

    struct store_reader *reader;
    struct sample_source source;
    struct dataset dataset;
    struct model_bundle *incumbent;

    struct round_report report;
    bool is_judged;
    void *file;
    size_t size;
};

/* Keeps the process within `threads`. A round holds one core while it works, none while the GPU
 * does, and all while it trains on the CPU. */
static void hold_cores(struct round *round, unsigned cores)
{
    struct trainer_process *process = round->process;
    pthread_mutex_lock(&process->lock);
    process->cores_in_use -= round->cores;
    pthread_cond_broadcast(&process->changed);
    while (cores > 0 && process->cores_in_use + cores > round->runner.engine.threads)
        pthread_cond_wait(&process->changed, &process->lock);
    process->cores_in_use += round->cores = cores;
    pthread_mutex_unlock(&process->lock);
}

/* Takes over the message. If the daemon has gone, this process is about to be killed. */
static void send_message(const struct round *round, json_t *message, const void *bytes, size_t size)
{
    struct error ignored;
    json_object_set_new(message, "round", json_integer(round->number));
    wire_write_reasons(message, &round->runner.result.passed_over);
    pthread_mutex_lock(&round->process->sending);
    if (stream_send(&round->process->daemon, message, &ignored) ||
        (size > 0 && stream_send_bytes(&round->process->daemon, bytes, size, &ignored)))
        shutdown(WIRE_SOCKET, SHUT_RDWR); /* So that the daemon does not wait for it. */
    pthread_mutex_unlock(&round->process->sending);
    json_decref(message);
}

static void send_progress(struct round *round, int backend)
{
    send_message(round,
                 json_pack("{s:i, s:b, s:f}", "backend", backend, "opening", round->opening, "done",
                           round->part_done),
                 NULL, 0);
    round->reported_at = uv_hrtime();
}

static void on_progress(void *context, enum tanhd_backend backend, uint32_t done, uint32_t steps)
{
    struct round *round = context;
    const bool news = done == 0 || round->opening;
    round->opening = done == 0;
    round->part_done = (double)done / steps;
    if (news || uv_hrtime() - round->reported_at >= PROGRESS_EVERY)
        send_progress(round, (int)backend);
    if (done == 0)
        hold_cores(round, tanhd_backend_is_gpu(backend) ? 0 : round->runner.engine.threads);
}

static void close_store(struct round *round)
{
    store_reader_close(round->reader);
    round->reader = NULL;
}

/* Says when the back end is left too, so that it is not blamed for what happens afterwards. */
static int train(void *context, const struct training *training, struct error *err)
{
    struct round *round = context;
    close_store(round);
    const int result = runner_train(&round->runner, training, err);
    round->opening = false;
    send_progress(round, WIRE_NO_BACKEND);
    hold_cores(round, 1);
    return result;
}

/* A stored copy that has been damaged since it began to serve must not stop its replacement. */
static int read_incumbent(struct round *round, struct store_reader *reader,
                          const struct train_request *request, struct error *err)
{
    struct stored_model stored = {0};
    const int found = store_read_model(reader, request->model, request->incumbent, &stored, err);
    if (found == 1 && stored.version == request->incumbent)
        round->incumbent = model_bundle_load(stored.file, stored.size, err);
    stored_model_free(&stored);
    return found < 0 ? -1 : 0;
}

/* Rows that `keep` has removed have left by age, and have not been withdrawn. */
static void allow_for_expiry(struct dataset *dataset, const struct train_request *request,
                             const struct feature_spec *spec)
{
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        const int64_t keep = settings_keep(request->settings, need->name);
        const int64_t whole_from =
            time_add(time_add(request->now, -keep),
                     need->source->deepest + need->read.furthest + 2 * spec->step);
        if (keep > 0 && whole_from > dataset->complete_from)
            dataset->complete_from = whole_from;
    }
}

/* Takes over the model, which is NULL if the round gave none. */
static int keep_file(struct round *round, struct tanhd_model *learned, struct error *err)
{
    round->is_judged = true;
    if (!learned)
        return 0;
    struct tanhd_error cause;
    round->file = tanhd_model_save(learned, &round->size, &cause);
    tanhd_model_free(learned);
    return round->file ? 0 : error_from_engine(err, ERROR_TRAINING, &cause);
}

static bool has_enough_rows(const struct round *round, const struct train_request *request)
{
    return round->report.rows > 0 && (size_t)round->report.rows >= request->least_rows;
}

static int learn_model(struct round *round, const struct train_request *request,
                       const struct model_settings *model, struct error *err)
{
    const struct round_task task = {
        .config = &model->train,
        .spec = round_spec(model->spec, round->incumbent),
        .dataset = &round->dataset,
        .incumbent = round->incumbent,
        .origin = request->origin,
        .window = &model->window,
        .source = &round->source,
        .now = request->now,
        .forced = request->forced,
        .trainer = {train, round},
    };
    if (dataset_build(&round->dataset, task.spec, task.window, task.source, task.now, err))
        return -1;
    allow_for_expiry(&round->dataset, request, task.spec);
    if (round_report_set_window(&round->report, &round->dataset, err))
        return -1;
    if (!has_enough_rows(round, request))
        return 0;
    struct tanhd_model *learned;
    return round_run(&task, &learned, &round->report, err) ? -1 : keep_file(round, learned, err);
}

static struct feature_spec *match_channels(struct store_reader *reader,
                                           const struct settings *settings,
                                           const struct model_settings *model, struct error *err)
{
    struct catalog catalog = {0};
    size_t count;
    const char **names =
        store_read_catalog(reader, &catalog, err) ? NULL : catalog_names(&catalog, &count, err);
    struct feature_spec *spec =
        names ? settings_monitor_spec(settings, model, names, count, err) : NULL;
    free((void *)names);
    catalog_free(&catalog);
    return spec;
}

static int learn_monitor(struct round *round, const struct train_request *request,
                         const struct model_settings *model, struct error *err)
{
    struct feature_spec *spec = match_channels(round->reader, request->settings, model, err);
    struct span *alarms = NULL;
    size_t alarm_count;
    struct monitor_progress progress;
    int result = -1;
    if (!spec || store_read_progress(round->reader, model->name, &progress, err) ||
        store_read_alarm_spans(round->reader, model->name, &alarms, &alarm_count, err))
        goto done;
    const struct monitor_task task = {
        .config = &model->monitor,
        .seed = model->train.seed,
        .spec = spec,
        .window = &model->window,
        .source = &round->source,
        .until = request->now,
        .since = monitor_has_baseline(&model->monitor) ? INT64_MIN : progress.since,
        .alarms = alarms,
        .alarm_count = alarm_count,
        .least_rows = request->least_rows,
        .incumbent = round->incumbent,
        .trainer = {train, round},
    };
    struct tanhd_model *learned;
    result = monitor_round_run(&task, &learned, &round->report, err);
    if (result == 0 && has_enough_rows(round, request))
        result = keep_file(round, learned, err);
done:
    free(alarms);
    feature_spec_free(spec);
    return result;
}

/* The store stays open until training begins, for a search of features. */
static int run_round(struct round *round, const struct train_request *request, struct error *err)
{
    const struct model_settings *model = settings_model(request->settings, request->model, err);
    round->reader = model ? store_reader_open(request->state, err) : NULL;
    int result = round->reader ? read_incumbent(round, round->reader, request, err) : -1;
    if (result == 0) {
        round->source = store_marked_source(round->reader, model->name);
        result =
            (model->spec->is_monitor ? learn_monitor : learn_model)(round, request, model, err);
    }
    if (result == 0 && round->is_judged)
        result = round_report_set_backend(&round->report, &round->runner.result, err);
    close_store(round);
    dataset_free(&round->dataset);
    model_bundle_free(round->incumbent);
    return result;
}

/* Sends the result, and frees the round. `failure` may be NULL. */
static void end_round(struct round *round, const struct error *failure)
{
    const size_t size = failure ? 0 : round->size;
    json_t *message = failure ? message_failure(failure) : json_pack("{s:b}", "ok", true);
    json_object_set_new(message, "report", round_report_to_json(&round->report));
    json_object_set_new(message, "judged", json_boolean(round->is_judged));
    json_object_set_new(message, "size", json_integer((json_int_t)size));
    json_object_set_new(message, "backend", json_integer(round->runner.result.used));
    if (round->number != WIRE_NO_ROUND)
        send_message(round, message, round->file, size);
    else
        json_decref(message);
    free(round->file);
    round_report_free(&round->report);
    free(round);
}

static void count_rounds(struct trainer_process *process, int change)
{
    pthread_mutex_lock(&process->lock);
    process->rounds += (size_t)change;
    pthread_cond_broadcast(&process->changed);
    pthread_mutex_unlock(&process->lock);
}

static void *work(void *context)
{
    struct round *round = context;
    struct trainer_process *process = round->process;
    struct train_request request = round->request;
    struct error err;
    hold_cores(round, 1);
    const bool failed = round->number != WIRE_NO_ROUND && run_round(round, &request, &err) != 0;
    hold_cores(round, 0);
    end_round(round, failed ? &err : NULL);
    wire_free_request(&request);
    count_rounds(process, -1);
    return NULL;
}

/* Fails only without memory. */
static int start_round(struct trainer_process *process, const json_t *message, struct error *err)
{
    struct round *round = calloc_or_error(1, sizeof *round, err);
    if (!round)
        return -1;
    round->process = process;
    round->number = json_integer_value(json_object_get(message, "round"));
    round->report = ROUND_REPORT_EMPTY;
    if (wire_read_request(message, &round->request, err)) {
        end_round(round, err);
        return 0;
    }
    snprintf(round->kernel_cache, sizeof round->kernel_cache, "%s/kernels", round->request.state);
    /* The service has no home folder. The first request sets it, before there is another thread. */
    setenv("CUDA_CACHE_PATH", round->kernel_cache, 0);
    round->runner = settings_runner(round->request.settings, round->kernel_cache);
    round->runner.on_progress = on_progress;
    round->runner.context = round;
    wire_read_reasons(message, &round->runner.result.passed_over);
    if (round->request.wakes_gpu)
        runner_wake_gpu(&round->runner);

    pthread_t thread;
    count_rounds(process, 1);
    if (pthread_create(&thread, NULL, work, round) == 0)
        pthread_detach(thread);
    else
        work(round);
    return 0;
}

/* Each of these is a courtesy: training is right without it. */
static void step_back(void)
{
    prctl(PR_SET_NAME, "tanhd-trainer");
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    FILE *oom = fopen("/proc/self/oom_score_adj", "we");
    if (oom) {
        fputs("1000", oom);
        fclose(oom);
    }
}

int worker_run(struct error *err)
{
    struct stat status;
    if (fstat(WIRE_SOCKET, &status) != 0 || !S_ISSOCK(status.st_mode))
        return error_set(err, ERROR_CONFIG, "%s is for tanhd's own use", WIRE_FLAG);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(WIRE_SOCKET, F_SETFD, FD_CLOEXEC);
    /* A terminal sends these to the whole group. The daemon decides what they mean. */
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    step_back();
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
    mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);

    static struct trainer_process process = {.sending = PTHREAD_MUTEX_INITIALIZER,
                                             .lock = PTHREAD_MUTEX_INITIALIZER,
                                             .changed = PTHREAD_COND_INITIALIZER};
    process.daemon = stream_open(WIRE_SOCKET);
    for (bool listening = true; listening;) {
        json_t *request = stream_receive(&process.daemon, err);
        listening = request && start_round(&process, request, err) == 0;
        json_decref(request);
    }
    alarm(EXIT_SECONDS);
    pthread_mutex_lock(&process.lock);
    while (process.rounds > 0)
        pthread_cond_wait(&process.changed, &process.lock);
    pthread_mutex_unlock(&process.lock);
    runner_await_gpu();
    stream_close(&process.daemon);
    return 0;
}
