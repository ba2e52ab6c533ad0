#include "backtest/advice.h"

#include <stdio.h>

#include "train/feature_search.h"
#include "train/model_kind.h"

/* Networks find for themselves some of what a linear model gains, so it takes more than a round
 * asks.
 */
#define LEAST_GAIN 0.1

/* The spec with `features = auto`, or NULL if its other keys do not allow that. */
static struct feature_spec *make_auto(const struct model_settings *model)
{
    struct error refusal;
    struct feature_spec described = *model->spec;
    described.is_auto = true;
    struct feature_spec *spec = feature_spec_copy(&described, &refusal);
    struct train_config config = model->train;
    const char *key;
    struct tanhd_graph *graph = spec ? model_kind_build(&config, spec, &key, &refusal) : NULL;
    if (!graph) {
        feature_spec_free(spec);
        return NULL;
    }
    tanhd_graph_free(graph);
    return spec;
}

int advice_on_features(const struct model_settings *model, const struct sample_source *source,
                       char advice[ADVICE_SIZE], struct error *err)
{
    advice[0] = '\0';
    struct feature_spec *spec = model->spec->is_auto ? NULL : make_auto(model);
    if (!spec)
        return 0;
    struct dataset window;
    struct feature_finding finding = {0};
    int result = dataset_build(&window, spec, &model->window, source, INT64_MAX, err);
    if (result == 0)
        result = feature_search_run(&finding, spec, &window, source, INT64_MAX, err);
    if (result == 0 && finding.spec && finding.gain >= LEAST_GAIN) {
        char delays[DELAYS_TEXT_SIZE];
        delays_describe(finding.spec, delays);
        snprintf(advice, ADVICE_SIZE,
                 "Try features = auto. On the last window, its features lower a linear model's "
                 "error by %.0f%%%s%s.",
                 100 * finding.gain, *delays ? ": " : "", delays);
    }
    feature_spec_free(finding.spec);
    dataset_free(&window);
    feature_spec_free(spec);
    return result;
}
