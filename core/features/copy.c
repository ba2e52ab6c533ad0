/* feature_spec_copy(), of rows/feature_spec.h. */
#include <stdlib.h>

#include "features/feature_spec.h"

struct feature_spec *feature_spec_copy(const struct feature_spec *spec, struct error *err)
{
    char *text = feature_spec_to_json(spec, err);
    struct feature_spec *copy = text ? feature_spec_from_json(text, err) : NULL;
    free(text);
    return copy;
}
