/* libtanhd-fit: a round of core/train on a user's table.
 *
 * A round needs a model's settings, and a table has no channels. So the keys go into a made-up
 * configuration whose channels are numbered, and are read, checked and given their defaults by the
 * daemon's own parser. tanhd_model_configure() later puts real channels in their place. */
#include <tanhd/fit.h>

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tanhd/dynamics.h>

#include "base/array.h"
#include "config/load.h"
#include "train/round.h"

#define STEP MICROSECOND /* Of the made-up model. */

static const char *const model_keys[] = {"recipe", "layers",        "members", "steps",
                                         "batch",  "learning_rate", "seed",    "coverage"};
static const char *const training_keys[] = {"device", "precision", "threads", "gpu_share"};

/* The parser's options are global. */
static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic pid_t gpu_process; /* The one that has trained on the GPU, or 0. */

static void publish_error(struct tanhd_error *public, enum tanhd_code code, const struct error *err)
{
    const size_t length = text_cut(err->message, strlen(err->message), TANHD_MESSAGE_SIZE - 1);
    public->code = err->code == ERROR_SYSTEM ? TANHD_NO_MEMORY : code;
    snprintf(public->message, sizeof public->message, "%.*s", (int)length, err->message);
}

static int check_finite(const double *values, size_t rows, size_t columns, const char *what,
                        struct error *err)
{
    for (size_t at = 0; at < rows * columns; at++)
        if (!isfinite(values[at]))
            return error_set(err, ERROR_BAD_REQUEST, "%s[%zu][%zu] is not a finite number", what,
                             at / columns, at % columns);
    return 0;
}

static int check_table(const struct tanhd_table *table, struct error *err)
{
    if (!table->rows || !table->inputs || !table->targets || !table->features || !table->labels)
        return error_set(err, ERROR_BAD_REQUEST, "a table needs a row, an input and a target");
    if (table->rows > INT32_MAX || table->inputs > TANHD_MAX_FEATURES ||
        table->targets > TANHD_MAX_WIDTH || table->classes > TANHD_MAX_WIDTH)
        return error_set(err, ERROR_TOO_LARGE,
                         "a table may have %d rows, %d inputs, and %d targets or classes",
                         INT32_MAX, TANHD_MAX_FEATURES, TANHD_MAX_WIDTH);
    if (table->classes == 1 || (table->classes > 0 && table->targets > 1))
        return error_set(err, ERROR_BAD_REQUEST,
                         "a classifier has one target of 2 classes or more");
    if (check_finite(table->features, table->rows, table->inputs, "features", err) ||
        check_finite(table->labels, table->rows, table->targets, "labels", err))
        return -1;
    for (size_t row = 0; row < table->rows; row++) {
        const double label = table->labels[row];
        if (table->classes &&
            (label < 0 || label >= (double)table->classes || label != floor(label)))
            return error_set(err, ERROR_BAD_REQUEST,
                             "labels[%zu] is %g; expected a class, 0 to %zu", row, label,
                             table->classes - 1);
        if (table->times && row > 0 && table->times[row] <= table->times[row - 1])
            return error_set(err, ERROR_BAD_REQUEST, "times[%zu] is not after the one before", row);
    }
    return 0;
}

static bool sets_one_of(const char *assignment, const char *const *keys, size_t count)
{
    const size_t length = strcspn(assignment, " =");
    for (size_t i = 0; i < count; i++)
        if (strlen(keys[i]) == length && strncmp(keys[i], assignment, length) == 0)
            return true;
    return false;
}

static int check_keys(const char *const *keys, struct error *err)
{
    for (; keys && *keys; keys++) {
        if (strpbrk(*keys, "\r\n") || !strchr(*keys, '='))
            return error_set(err, ERROR_CONFIG, "\"%.80s\" is not KEY=VALUE on one line", *keys);
        if (!sets_one_of(*keys, model_keys, ARRAY_LENGTH(model_keys)) &&
            !sets_one_of(*keys, training_keys, ARRAY_LENGTH(training_keys)))
            return error_set(err, ERROR_CONFIG, "\"%.80s\" sets no key that tanhd/fit.h lists",
                             *keys);
    }
    return 0;
}

static void write_list(FILE *file, const char *key, char letter, size_t count)
{
    fprintf(file, "%s =", key);
    for (size_t i = 0; i < count; i++)
        fprintf(file, " %c%zu\n", letter, i);
}

static void write_keys(FILE *file, const char *const *keys, const char *const *section,
                       size_t count)
{
    for (; keys && *keys; keys++)
        if (sets_one_of(*keys, section, count))
            fprintf(file, "%s\n", *keys);
}

/* The file, line and section that a message starts with mean nothing to the caller. */
static void drop_place(struct error *err)
{
    const char *section_end = strchr(err->message, ']');
    if (err->code != ERROR_CONFIG || !section_end)
        return;
    const char *rest = section_end + strspn(section_end, "]: ");
    memmove(err->message, rest, strlen(rest) + 1);
}

static struct settings *make_settings(const struct tanhd_table *table, const char *const *keys,
                                      struct error *err)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file) {
        error_no_memory(err);
        return NULL;
    }
    fputs("[training]\n", file);
    write_keys(file, keys, training_keys, ARRAY_LENGTH(training_keys));
    fputs("[model fit]\nstep = 1us\n", file);
    write_keys(file, keys, model_keys, ARRAY_LENGTH(model_keys));
    write_list(file, "inputs", 'x', table->inputs);
    write_list(file, "target", 'y', table->targets);
    if (table->classes) {
        fputs("[channel y0]\n", file);
        write_list(file, "categories", 'c', table->classes);
    }
    struct settings *settings = NULL;
    if (fclose(file) == 0) {
        pthread_mutex_lock(&parser_lock);
        settings = settings_parse(text, "keys", "/", NULL, err);
        pthread_mutex_unlock(&parser_lock);
    } else {
        error_no_memory(err);
    }
    free(text);
    if (!settings)
        drop_place(err);
    return settings;
}

/* Release the dataset with dataset_free(), also after a failure. */
static int make_dataset(struct dataset *dataset, const struct tanhd_table *table,
                        const struct feature_spec *spec, struct error *err)
{
    *dataset = (struct dataset){
        .count = table->rows,
        .inputs = table->inputs,
        .outputs = spec->output_count,
        .features = array_copy(table->features, table->rows * table->inputs, sizeof(double)),
        .labels = calloc(table->rows * spec->output_count, sizeof(double)),
        .times = calloc(table->rows, sizeof(int64_t)),
        .output_kind = spec->output_kind,
        .complete_from = INT64_MIN,
    };
    if (!dataset->features || !dataset->labels || !dataset->times)
        return error_no_memory(err);
    if (!table->classes)
        memcpy(dataset->labels, table->labels, table->rows * table->targets * sizeof(double));
    for (size_t row = 0; row < table->rows; row++) {
        dataset->times[row] = table->times ? table->times[row] : (int64_t)row * STEP;
        if (table->classes)
            dataset->labels[row * table->classes + (size_t)table->labels[row]] = 1;
    }
    return 0;
}

static void describe(struct tanhd_fit_report *report, const struct round_report *round,
                     const struct runner_result *backend)
{
    *report = (struct tanhd_fit_report){.backend = backend->used,
                                        .set_aside = (size_t)round->set_aside,
                                        .converted = (size_t)round->converted,
                                        .outliers = (size_t)round->outliers};
    memcpy(report->details, backend->details, sizeof report->details);
    for (enum tanhd_backend each = 0; each < backend->used; each++)
        if (!runner_reason_is_setting(backend->passed_over.of[each].message))
            report->passed_over[each] = backend->passed_over.of[each];
}

/* A forked child inherits CUDA's state but not its threads, and would crash on it. Python's
 * multiprocessing forks by default. */
static void spare_parents_gpu(struct runner *runner)
{
    const pid_t owner = gpu_process;
    for (enum tanhd_backend each = 0; owner && owner != getpid() && each < TANHD_BACKENDS; each++)
        if (tanhd_backend_is_gpu(each))
            runner->result.passed_over.of[each] = (struct tanhd_error){
                TANHD_UNAVAILABLE, "this process was forked after its parent had used the GPU, "
                                   "which CUDA does not allow; spawn it instead"};
}

static void note_gpu_use(void *context, enum tanhd_backend backend, uint32_t done, uint32_t steps)
{
    (void)context, (void)steps;
    if (done > 0 && tanhd_backend_is_gpu(backend))
        gpu_process = getpid();
}

static enum tanhd_code failure_code(const struct runner *runner)
{
    if (runner->has_stopped)
        return TANHD_DECLINED;
    for (enum tanhd_backend each = 0; each < TANHD_BACKENDS; each++)
        if (runner->result.passed_over.of[each].code == TANHD_OK)
            return TANHD_INVALID;
    return TANHD_UNAVAILABLE;
}

struct tanhd_model *tanhd_fit(const struct tanhd_table *table,
                              const struct tanhd_fit_options *options,
                              struct tanhd_fit_report *report, struct tanhd_error *err)
{
    const struct tanhd_fit_options given = options ? *options : (struct tanhd_fit_options){0};
    struct tanhd_model *model = NULL;
    struct settings *settings = NULL;
    struct dataset dataset = {0};
    struct round_report round = ROUND_REPORT_EMPTY;
    struct runner runner = {0};
    struct error cause;
    if (check_table(table, &cause) || check_keys(given.keys, &cause))
        goto done;
    settings = make_settings(table, given.keys, &cause);
    if (!settings || make_dataset(&dataset, table, settings->models->spec, &cause))
        goto done;

    runner = settings_runner(settings, given.kernel_cache);
    spare_parents_gpu(&runner);
    runner.on_progress = note_gpu_use;
    runner.should_stop = given.should_stop;
    runner.context = given.context;
    const struct round_task task = {.config = &settings->models->train,
                                    .spec = settings->models->spec,
                                    .dataset = &dataset,
                                    .now = INT64_MAX,
                                    .trainer = {runner_train, &runner}};
    if (round_run(&task, &model, &round, &cause) == 0 && !model)
        error_set(&cause, ERROR_TRAINING, "%s", round.verdict.reason);
    if (model && report)
        describe(report, &round, &runner.result);
done:
    if (!model)
        publish_error(err, failure_code(&runner), &cause);
    round_report_free(&round);
    dataset_free(&dataset);
    settings_free(settings);
    return model;
}

/* The interval is the one that the daemon gives for `rows`: the model file's, with no correction.
 */
static int add_intervals(const struct tanhd_model *model, const double *values, size_t rows,
                         double *low, double *high, struct error *err)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    const size_t outputs = tanhd_graph_outputs(parts->graph);
    if (parts->classifies)
        return error_set(err, ERROR_BAD_REQUEST, "a classifier has no intervals");
    struct model_stats *stats =
        model_stats_from_json(tanhd_model_note(model, MODEL_STATS_NOTE), err);
    if (!stats)
        return error_prefix(err, "the model has no intervals");
    const bool has_widths = stats->target_count == outputs;
    for (size_t at = 0; has_widths && at < rows * outputs; at++) {
        const double width = stats->targets[at % outputs].width;
        if (low)
            low[at] = values[at] - width;
        if (high)
            high[at] = values[at] + width;
    }
    free(stats);
    return has_widths ? 0 : error_set(err, ERROR_BAD_REQUEST, "the model has no intervals");
}

int tanhd_predict_batch(const struct tanhd_model *model, const double *features, size_t rows,
                        double *values, double *low, double *high, struct tanhd_error *err)
{
    const struct tanhd_graph *graph = tanhd_model_parts(model)->graph;
    struct error cause;
    /* Equations take NaN for a missing value. */
    if (!tanhd_graph_is_dynamic(graph) &&
        check_finite(features, rows, tanhd_graph_inputs(graph), "features", &cause))
        goto fail;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, err);
    if (!predictor)
        return -1;
    tanhd_predict_rows(predictor, features, rows, values);
    tanhd_predictor_free(predictor);
    if ((low || high) && add_intervals(model, values, rows, low, high, &cause))
        goto fail;
    return 0;
fail:
    publish_error(err, TANHD_INVALID, &cause);
    return -1;
}

static int check_name(const char *what, size_t place, const char *given, const char *configured,
                      struct error *err)
{
    if (name_equal(given, configured))
        return 0;
    return error_set(err, ERROR_BAD_REQUEST, "%s %zu is \"%s\" there, but \"%s\" in the model",
                     what, place + 1, configured, given);
}

static int check_role(const struct tanhd_model_parts *parts, const struct tanhd_model_role *role,
                      const struct feature_spec *spec, struct error *err)
{
    const size_t inputs = tanhd_graph_inputs(parts->graph);
    const size_t outputs = tanhd_graph_outputs(parts->graph);
    const char *output = parts->classifies ? "class" : "target";
    if (spec->is_monitor || spec->is_dynamic || tanhd_graph_is_dynamic(parts->graph))
        return error_set(err, ERROR_BAD_REQUEST, "monitors and equations cannot be configured");
    if (parts->classifies != (spec->output_kind == OUTPUT_CLASSES))
        return error_set(err, ERROR_BAD_REQUEST, "its target has %s, but the model predicts %s",
                         parts->classifies ? "no categories" : "categories",
                         parts->classifies ? "classes" : "numbers");
    if (inputs != spec->feature_count || outputs != spec->output_count)
        return error_set(err, ERROR_BAD_REQUEST,
                         "it has %zu features and %zu outputs, but the model has %zu and %zu",
                         spec->feature_count, spec->output_count, inputs, outputs);
    for (size_t i = 0; role->features && i < inputs; i++)
        if (check_name("feature", i, role->features[i], spec->features[i].name, err))
            return -1;
    for (size_t i = 0; role->outputs && i < outputs; i++)
        if (check_name(output, i, role->outputs[i], spec->outputs[i].name, err))
            return -1;
    return 0;
}

/* The caller releases the text with free(). */
static char *spec_for_role(const struct tanhd_model_parts *parts,
                           const struct tanhd_model_role *role, struct error *err)
{
    pthread_mutex_lock(&parser_lock);
    struct settings *settings = settings_load(role->config, NULL, err);
    pthread_mutex_unlock(&parser_lock);
    const struct model_settings *section =
        settings ? settings_model(settings, role->model, err) : NULL;
    char *text = NULL;
    if (section && check_role(parts, role, section->spec, err))
        error_prefix(err, "[model %s]", section->name);
    else if (section)
        text = feature_spec_to_json(section->spec, err);
    settings_free(settings);
    return text;
}

struct tanhd_model *tanhd_model_configure(const struct tanhd_model *model,
                                          const struct tanhd_model_role *role,
                                          struct tanhd_error *err)
{
    struct tanhd_model_parts parts = *tanhd_model_parts(model);
    const char *stats = tanhd_model_note(model, MODEL_STATS_NOTE);
    struct error cause;
    char *spec = NULL;
    if (stats && parts.parameters)
        spec = spec_for_role(&parts, role, &cause);
    else
        error_set(&cause, ERROR_BAD_REQUEST, "the model is trimmed, or not from tanhd_fit()");
    if (!spec) {
        publish_error(err, TANHD_INVALID, &cause);
        return NULL;
    }
    const struct tanhd_note notes[] = {{MODEL_FEATURES_NOTE, spec}, {MODEL_STATS_NOTE, stats}};
    parts.notes = notes;
    parts.note_count = ARRAY_LENGTH(notes);
    struct tanhd_model *copy = tanhd_model_create(&parts, err);
    free(spec);
    return copy;
}
