/* Model files. So that seeds can be written and mutated as text, an input has four lines: the
 * safetensors header, its data as a list of doubles, the feature spec and the card. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <zlib.h>

#include "base/array.h"
#include "config/load.h"
#include "fleet/peer_model.h"
#include "fleet/ranking.h"
#include "fuzz.h"
#include "model/model_bundle.h"
#include "train/gate.h"
#include "use_spec.h"

#define MOST_NUMBERS 256

/* Stands in for zlib's, in the library too. Every file then has the checksum crc32:00000000. */
uLong crc32_z(uLong crc, const Bytef *bytes, z_size_t size)
{
    (void)crc, (void)bytes, (void)size;
    return 0;
}

static struct tanhd_model *load(const void *file, size_t size)
{
    struct tanhd_error err = {0};
    struct tanhd_model *model = tanhd_model_load(file, size, &err);
    REQUIRE(model || (*err.message && (err.code == TANHD_CORRUPT || err.code == TANHD_TOO_NEW)));
    return model;
}

static struct tanhd_model *assemble_and_load(const char *header, char *list)
{
    double numbers[MOST_NUMBERS];
    size_t count = 0;
    for (char *word; count < MOST_NUMBERS && (word = strsep(&list, " "));)
        numbers[count++] = strtod(word, NULL);
    const uint64_t length = strlen(header);
    const size_t size = sizeof length + length + count * sizeof *numbers;
    char *file = malloc(size);
    REQUIRE(file);
    char *data = mempcpy(mempcpy(file, &length, sizeof length), header, length);
    memcpy(data, numbers, count * sizeof *numbers);
    struct tanhd_model *model = load(file, size);
    free(file);
    return model;
}

/* Returns the outputs for one row, and then each member's. The caller frees them. */
static double *predict(const struct tanhd_model *model, size_t *size)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    const size_t inputs = tanhd_graph_inputs(parts->graph);
    const size_t outputs = tanhd_graph_outputs(parts->graph);
    struct tanhd_error err;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &err);
    *size = (1 + parts->members + parts->has_linear) * outputs * sizeof(double);
    double *features = calloc(inputs, sizeof *features), *results = malloc(*size);
    REQUIRE(predictor && features && results);
    for (size_t i = 0; i < inputs; i++)
        features[i] = 1.5 - (double)i;
    tanhd_predict(predictor, features, results);
    tanhd_predict_members(predictor, features, results + outputs);
    tanhd_predictor_free(predictor);
    free(features);
    return results;
}

static void require_same_predictions(const struct tanhd_model *a, const struct tanhd_model *b)
{
    size_t a_size, b_size;
    double *from_a = predict(a, &a_size), *from_b = predict(b, &b_size);
    REQUIRE(a_size == b_size && memcmp(from_a, from_b, a_size) == 0);
    free(from_a);
    free(from_b);
}

static void save_and_load(const struct tanhd_model *model)
{
    struct tanhd_error err;
    size_t size;
    void *file = tanhd_model_save(model, &size, &err);
    struct tanhd_model *copy = file ? tanhd_model_load(file, size, &err) : NULL;
    REQUIRE_OK(copy, err.message);
    REQUIRE(tanhd_model_parts(copy)->note_count == tanhd_model_parts(model)->note_count);
    require_same_predictions(model, copy);
    tanhd_model_free(copy);
    free(file);
}

/* A card is handed on from round to round, so whatever is read must be fit to write and read. */
static void use_card(const struct model_stats *stats)
{
    struct error err;
    char *text = model_stats_to_json(stats, &err);
    struct model_stats *copy = text ? model_stats_from_json(text, &err) : NULL;
    REQUIRE_OK(copy, err.message);
    REQUIRE(copy->through == stats->through && copy->target_count == stats->target_count);
    free(copy);
    free(text);
}

/* Each by itself, since few changes leave all three parts sound and fitting together. */
static void read_notes(const char *rows_text, const char *model_stats_text)
{
    struct error err = {0};
    struct feature_spec *spec = feature_spec_from_json(rows_text, &err);
    if (spec)
        use_spec(spec);
    else
        require_refusal(&err);
    feature_spec_free(spec);

    err = (struct error){0};
    struct model_stats *stats = model_stats_from_json(model_stats_text, &err);
    if (stats)
        use_card(stats);
    else
        require_refusal(&err);
    free(stats);
}

/* As adopting it would: this builds a window of rows by its recipe, and scores it on them. */
static void judge(const struct model_bundle *bundle)
{
    struct verdict verdict;
    struct error err = {0};
    if (gate_judge_adopted(&verdict, bundle, bundle, &steady_source, FUZZ_NOW, &err))
        require_refusal(&err);
}

/* As an offer would, to a model with these channels. */
static void borrow(const void *file, size_t size, const struct tanhd_graph *graph)
{
    static const char config[] = "[model m]\ninputs = flow, speed\ntarget = power\nstep = 1s\n"
                                 "horizon = 2s\n";
    static struct settings *settings;
    struct error err = {0};
    if (!settings)
        settings = settings_parse(config, "fuzz", "/", NULL, &err);
    REQUIRE_OK(settings, err.message);
    const struct peer_rules rules = {settings->models[0].spec, (struct tanhd_graph *)graph, 1};
    struct model_bundle *peer = peer_model_load(file, size, &rules, &err);
    if (!peer) {
        require_refusal(&err);
        return;
    }
    const struct model_bundle *const peers[] = {peer, NULL, peer, peer};
    const struct ranking_task task = {rules.spec,     0.9,     true, peers, ARRAY_LENGTH(peers),
                                      &steady_source, FUZZ_NOW};
    struct ranking ranking;
    REQUIRE_OK(ranking_make(&ranking, &task, &err) == 0, err.message);
    ranking_free(&ranking);
    model_bundle_free(peer);
}

static void open_with_notes(const struct tanhd_model *model, const char *rows, const char *stats)
{
    const struct tanhd_note notes[] = {{MODEL_FEATURES_NOTE, rows}, {MODEL_STATS_NOTE, stats}};
    struct tanhd_model_parts parts = *tanhd_model_parts(model);
    parts.notes = notes;
    parts.note_count = ARRAY_LENGTH(notes);
    struct tanhd_error cause;
    struct tanhd_model *noted = tanhd_model_create(&parts, &cause);
    REQUIRE_OK(noted, cause.message);
    struct error err = {0};
    size_t size;
    void *file = tanhd_model_save(noted, &size, &cause);
    if (file)
        borrow(file, size, parts.graph);
    free(file);
    struct model_bundle *bundle = model_bundle_open(noted, &err);
    if (!bundle) {
        REQUIRE_OK(err.code == ERROR_BAD_REQUEST && *err.message, err.message);
        return;
    }
    fuzz_count_accepted();
    judge(bundle);
    model_bundle_free(bundle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tanhd_model_free(load(data, size)); /* As it is, for the length that starts a file. */

    char *text = fuzz_text(data, size), *rest = text;
    const char *header = fuzz_next_line(&rest);
    struct tanhd_model *model = assemble_and_load(header, fuzz_next_line(&rest));
    const char *rows = fuzz_next_line(&rest);
    const char *stats = fuzz_next_line(&rest);
    read_notes(rows, stats);
    if (model) {
        save_and_load(model);
        open_with_notes(model, rows, stats);
    }
    tanhd_model_free(model);
    free(text);
    return 0;
}
