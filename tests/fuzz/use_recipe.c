#include "use_recipe.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "fuzz.h"
#include "rows/live.h"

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

static void store_and_read(const struct row_recipe *recipe)
{
    struct error err;
    char *text = row_recipe_to_json(recipe, &err);
    struct row_recipe *copy = text ? row_recipe_from_json(text, &err) : NULL;
    REQUIRE_OK(copy, err.message);
    REQUIRE(row_recipe_equal(recipe, copy));
    row_recipe_free(copy);
    free(text);
}

static void list_names(const struct row_recipe *recipe)
{
    struct error err;
    size_t count = 0;
    char **names = row_recipe_feature_names(recipe, &err);
    REQUIRE_OK(names, err.message);
    while (names[count])
        count++;
    REQUIRE(count == row_recipe_features(recipe));
    free(names);

    struct row_need *needs = row_recipe_needs(recipe, &count, &err);
    REQUIRE_OK(needs, err.message);
    for (size_t i = 0; i < count; i++)
        REQUIRE(needs[i].reach >= 0);
    free(needs);
}

static void build_row(const struct row_recipe *recipe)
{
    struct error err = {0};
    struct live_row *row = live_row_create(recipe, &err);
    REQUIRE_OK(row, err.message);
    const double *features = live_row_build(row, &steady_source, FUZZ_NOW, NULL, 0, &err);
    if (!features)
        require_refusal(&err);
    for (size_t i = features ? row_recipe_features(recipe) : 0; i-- > 0;)
        REQUIRE(isfinite(features[i]) || (recipe->is_dynamic && isnan(features[i])));
    live_row_free(row);
}

void use_recipe(const struct row_recipe *recipe)
{
    store_and_read(recipe);
    list_names(recipe);
    build_row(recipe);
}
