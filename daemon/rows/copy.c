/* row_recipe_copy(), of rows/row_recipe.h. */
#include <stdlib.h>

#include "rows/row_recipe.h"

struct row_recipe *row_recipe_copy(const struct row_recipe *recipe, struct error *err)
{
    char *text = row_recipe_to_json(recipe, err);
    struct row_recipe *copy = text ? row_recipe_from_json(text, err) : NULL;
    free(text);
    return copy;
}
