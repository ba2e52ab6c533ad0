#include "trainer/worker.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <uv.h>

#include "base/times.h"
#include "learn/recipe.h"
#include "protocol/message.h"
#include "protocol/stream.h"
#include "store/reader.h"
#include "trainer/setup.h"
#include "trainer/wire.h"

#define NICENESS 10
#define PROGRESS_EVERY (100 * MILLISECOND)
#define EXIT_SECONDS 20 /* For a GPU driver that hangs while the process ends. */

struct round {
    struct stream *daemon;
    struct drive drive;
    char kernel_cache[PATH_MAX];
    uint64_t reported_at;
    bool opening;

    json_t *report;
    void *file;
    size_t size;
};

static void send_progress(struct round *round, int backend)
{
    json_t *message = json_pack("{s:i, s:b}", "backend", backend, "opening", round->opening);
    wire_write_reasons(message, &round->drive.passed_over);
    struct error ignored; /* If the daemon has gone, this process is about to be killed. */
    stream_send(round->daemon, message, &ignored);
    json_decref(message);
    round->reported_at = uv_hrtime();
}

static void on_progress(void *context, enum tanhd_backend backend, uint32_t done, uint32_t steps)
{
    (void)steps;
    struct round *round = context;
    const bool news = done == 0 || round->opening;
    round->opening = done == 0;
    if (news || uv_hrtime() - round->reported_at >= PROGRESS_EVERY)
        send_progress(round, (int)backend);
}

/* Says when the back end is left too, so that it is not blamed for what happens afterwards. */
static int train(void *context, const struct tanhd_job *job, uint32_t steps, float *parameters,
                 struct error *err)
{
    struct round *round = context;
    const int result = drive_train(&round->drive, job, steps, parameters, err);
    round->opening = false;
    send_progress(round, WIRE_NO_BACKEND);
    return result;
}

static int read_window(const struct order *order, const struct model_settings *model,
                       struct window *window, struct error *err)
{
    struct store_reader *reader = store_reader_open(order->state, err);
    if (!reader)
        return -1;
    const struct sample_source source = store_reader_source(reader);
    const int result = window_build(window, model->rows, &model->window, &source, order->now, err);
    store_reader_close(reader);
    return result;
}

static void report_window(json_t *report, const struct window *window)
{
    json_object_set_new(report, "rows", json_integer((json_int_t)window->count));
    json_object_set_new(report, "left_out", window_losses_json(window));
    json_object_set_new(report, "capped", json_boolean(window->capped));
}

static void report_training(json_t *report, const struct drive *drive, bool classes, double score)
{
    json_object_set_new(report, classes ? "accuracy" : "mse", json_real(score));
    json_object_set_new(report, "steps", json_integer(drive->steps));
    json_object_set_new(report, "backend", json_string(tanhd_backend_name(drive->backend)));
    json_object_set_new(report, "details", message_text(drive->details));
}

static int learn(struct round *round, const struct model_settings *model,
                 const struct window *window, struct error *err)
{
    const struct examples examples = {
        .count = window->count,
        .inputs = window->inputs,
        .outputs = window->outputs,
        .features = window->features,
        .labels = window->labels,
        .classes = window->classes,
    };
    char *note = row_recipe_to_json(model->rows, err);
    struct tanhd_model *learned =
        note ? recipe_learn(&model->recipe, &examples, note, train, round, err) : NULL;
    free(note);

    double score;
    if (learned && recipe_score(learned, &examples, &score, err) == 0) {
        report_training(round->report, &round->drive, window->classes, score);
        struct tanhd_error cause;
        round->file = tanhd_model_save(learned, &round->size, &cause);
        if (!round->file)
            error_from_engine(err, ERROR_TRAINING, &cause);
    }
    tanhd_model_free(learned);
    return round->file ? 0 : -1;
}

static int run_round(struct round *round, const struct order *order, struct error *err)
{
    const struct model_settings *model = settings_model(order->settings, order->model, err);
    struct window window;
    if (!model || read_window(order, model, &window, err))
        return -1;
    report_window(round->report, &window);
    const bool enough = window.count > 0 && window.count >= order->least_rows;
    const int result = enough ? learn(round, model, &window, err) : 0;
    window_free(&window);
    return result;
}

static int follow_order(struct round *round, const json_t *message, struct error *err)
{
    struct order order;
    if (wire_read_order(message, &order, err))
        return -1;
    snprintf(round->kernel_cache, sizeof round->kernel_cache, "%s/kernels", order.state);
    setenv("CUDA_CACHE_PATH", round->kernel_cache, 1); /* The service has no home folder. */
    drive_setup(&round->drive, order.settings, round->kernel_cache);
    round->drive.on_progress = on_progress;
    round->drive.context = round;
    wire_read_reasons(message, &round->drive.passed_over);

    const int result = run_round(round, &order, err);
    wire_free_order(&order);
    return result;
}

/* Fails only if the result cannot be sent. */
static int answer(struct stream *daemon, const json_t *order, struct error *err)
{
    struct round round = {.daemon = daemon, .report = json_object()};
    const bool failed = follow_order(&round, order, err) != 0;
    json_t *message = failed ? message_failure(err) : json_pack("{s:b}", "ok", true);
    json_object_set_new(message, "report", round.report);
    json_object_set_new(message, "size", json_integer(failed ? 0 : (json_int_t)round.size));
    json_object_set_new(message, "backend", json_integer(round.drive.backend));
    wire_write_reasons(message, &round.drive.passed_over);

    int result = stream_send(daemon, message, err);
    if (result == 0 && round.file)
        result = stream_send_bytes(daemon, round.file, round.size, err);
    json_decref(message);
    free(round.file);
    return result;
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

    struct stream daemon = stream_open(WIRE_SOCKET);
    for (bool listening = true; listening;) {
        json_t *order = stream_receive(&daemon, err);
        listening = order && answer(&daemon, order, err) == 0;
        json_decref(order);
    }
    stream_close(&daemon);
    alarm(EXIT_SECONDS);
    return 0;
}
