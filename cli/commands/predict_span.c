#include "commands/predict_span.h"

#include <inttypes.h>
#include <math.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/csv_print.h"
#include "commands/remote.h"
#include "commands/values.h"
#include "protocol/message.h"

#define MOST_STEPS 1000000

struct sweep {
    struct client *client;
    json_t *predictions; /* With --json. */
    int64_t predicted, skipped;
    struct error why_skipped;
};

static int find_step(struct client *client, const json_t *request, int64_t *step, struct error *err)
{
    json_t *status = client_call(client, json_pack("{s:s}", "op", "status"), err);
    if (!status)
        return -1;
    json_t *models = json_object_get(status, "models");
    *step = 0;
    for (void *at = json_object_iter(models); at; at = json_object_iter_next(models, at))
        if (name_equal(json_object_iter_key(at), field_text(request, "model")))
            duration_parse(field_text(json_object_iter_value(at), "step"), step, err);
    json_decref(status);
    if (*step == 0) /* The model is unknown, which this request will be told. */
        json_decref(client_call(client, json_deep_copy(request), err));
    return *step > 0 ? 0 : -1;
}

static double number_or_none(const json_t *output, const char *key)
{
    return json_object_get(output, key) ? field_number(output, key) : NAN;
}

static void print_rows(json_t *reply)
{
    json_t *outputs = json_object_get(reply, "outputs");
    for (void *at = json_object_iter(outputs); at; at = json_object_iter_next(outputs, at)) {
        const json_t *output = json_object_iter_value(at);
        fputs(field_text(reply, "time"), stdout);
        csv_print_text(stdout, json_object_iter_key(at));
        if (json_object_get(output, "probabilities"))
            csv_print_text(stdout, field_text(output, "value"));
        else
            csv_print_number(stdout, field_number(output, "value"));
        csv_print_number(stdout, number_or_none(output, "low"));
        csv_print_number(stdout, number_or_none(output, "high"));
        putchar('\n');
    }
}

static int predict_at(struct sweep *sweep, const json_t *request, int64_t time, struct error *err)
{
    json_t *timed = json_deep_copy(request);
    json_object_set_new(timed, "at", message_time(time));
    json_t *reply = client_call(sweep->client, timed, err);
    if (!reply) {
        sweep->skipped++;
        sweep->why_skipped = *err;
        return err->code == ERROR_MISSING_INPUT ? 0 : -1;
    }
    if (sweep->predicted++ == 0 && !sweep->predictions)
        puts("time,target,predicted,low,high");
    json_object_del(reply, "ok");
    if (sweep->predictions)
        json_array_append(sweep->predictions, reply);
    else
        print_rows(reply);
    json_decref(reply);
    return 0;
}

static int run_sweep(struct sweep *sweep, const json_t *request, const struct span_args *span,
                     struct error *err)
{
    int64_t step;
    if (find_step(sweep->client, request, &step, err))
        return -1;
    if (((uint64_t)span->to - (uint64_t)span->from) / (uint64_t)step >= MOST_STEPS)
        return error_set(err, ERROR_TOO_LARGE, "the span may hold at most %d of the model's steps",
                         MOST_STEPS);
    error_set(&sweep->why_skipped, ERROR_BAD_REQUEST,
              "no multiple of the model's step lies in that span");
    for (int64_t time = time_step_end(span->from, step);
         time <= span->to && time < INT64_MAX && !ferror(stdout); time = time_add(time, step))
        if (predict_at(sweep, request, time, err))
            return -1;
    *err = sweep->why_skipped;
    return sweep->predicted > 0 ? 0 : -1;
}

int predict_span(const struct ctl *ctl, json_t *request, const struct span_args *span)
{
    struct error err;
    struct sweep sweep = {client_connect(ctl->socket, &err),
                          .predictions = ctl->json ? json_array() : NULL};
    int status = sweep.client && run_sweep(&sweep, request, span, &err) == 0 ? EXIT_DONE
                                                                             : ctl_fail(ctl, &err);
    if (status == EXIT_DONE && sweep.skipped > 0)
        ctl_remark("steps skipped: %" PRId64 "; the last had %s", sweep.skipped,
                   sweep.why_skipped.message);
    if (status == EXIT_DONE && ctl->json)
        status = remote_show(ctl,
                             json_pack("{s:b, s:O, s:I}", "ok", true, "predictions",
                                       sweep.predictions, "skipped", (json_int_t)sweep.skipped),
                             NULL);
    json_decref(sweep.predictions);
    client_close(sweep.client);
    return status;
}
