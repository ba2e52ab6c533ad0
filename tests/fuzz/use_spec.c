#include "use_spec.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "features/live_row.h"
#include "fuzz.h"

static int scan(void *context, const char *channel, int64_t after, int64_t until,
                sample_visitor visit, void *visit_context, struct error *err)
{
    (void)context, (void)channel, (void)err;
    for (int64_t time = FUZZ_NOW; time > FUZZ_NOW - 16 * SECOND; time -= SECOND)
        if (time > after && time <= until &&
            !visit(visit_context, &(struct sample){time, .number = 1}))
            break;
    return 0;
}

const struct sample_source steady_source = {.scan = scan};

static void store_and_read(const struct feature_spec *spec)
{
    struct error err;
    char *text = feature_spec_to_json(spec, &err);
    struct feature_spec *copy = text ? feature_spec_from_json(text, &err) : NULL;
    REQUIRE_OK(copy, err.message);
    REQUIRE(feature_spec_equal(spec, copy));
    feature_spec_free(copy);
    free(text);
}

static void list_names(const struct feature_spec *spec)
{
    for (size_t i = 0; i < spec->feature_count; i++)
        REQUIRE(spec->features[i].name[0] != '\0' && spec->features[i].reach <= spec->reach);
    for (size_t i = 0; i < spec->need_count; i++)
        REQUIRE(spec->needs[i].source->reach >= 0);
}

static void build_row(const struct feature_spec *spec)
{
    struct error err = {0};
    struct live_row *row = live_row_create(spec, &err);
    REQUIRE_OK(row, err.message);
    const double *features = live_row_build(row, &steady_source, FUZZ_NOW, NULL, 0, &err);
    if (!features)
        require_refusal(&err);
    for (size_t i = features ? spec->feature_count : 0; i-- > 0;)
        REQUIRE(isfinite(features[i]) || (spec->is_dynamic && isnan(features[i])));
    live_row_free(row);
}

void use_spec(const struct feature_spec *spec)
{
    store_and_read(spec);
    list_names(spec);
    build_row(spec);
}
