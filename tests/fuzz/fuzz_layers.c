/* Layer text. What is accepted is within the limits, and its standard spelling means the same. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/graph.h>

#include "base/array.h"
#include "fuzz.h"

#define MOST_INITIALISED 2000 /* Parameters. More would only cost time. */

static void spell_and_read(const struct tanhd_graph *graph)
{
    struct tanhd_error err;
    struct tanhd_graph *copy =
        tanhd_graph_parse(tanhd_graph_text(graph), tanhd_graph_inputs(graph), &err);
    REQUIRE_OK(copy, err.message);
    REQUIRE(strcmp(tanhd_graph_text(copy), tanhd_graph_text(graph)) == 0);
    REQUIRE(tanhd_graph_parameters(copy) == tanhd_graph_parameters(graph));
    tanhd_graph_free(copy);
}

static void initialise(const struct tanhd_graph *graph)
{
    const size_t count = tanhd_graph_parameters(graph);
    float *parameters = calloc(count, sizeof *parameters);
    REQUIRE(parameters);
    tanhd_graph_initialise_steep(graph, count, parameters);
    for (size_t i = 0; i < count; i++)
        REQUIRE(isfinite(parameters[i]));
    free(parameters);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const size_t inputs[] = {1, 7, TANHD_MAX_FEATURES};
    char *text = fuzz_text(data, size);
    struct tanhd_error err = {0};
    struct tanhd_graph *graph = tanhd_graph_parse(text, inputs[size % ARRAY_LENGTH(inputs)], &err);
    free(text);
    if (!graph) {
        REQUIRE(err.code == TANHD_INVALID && *err.message);
        return 0;
    }
    fuzz_count_accepted();
    REQUIRE(tanhd_graph_outputs(graph) >= 1 && tanhd_graph_outputs(graph) <= TANHD_MAX_WIDTH);
    REQUIRE(tanhd_graph_parameters(graph) <= TANHD_MAX_PARAMETERS);
    spell_and_read(graph);
    if (tanhd_graph_parameters(graph) <= MOST_INITIALISED)
        initialise(graph);
    tanhd_graph_free(graph);
    return 0;
}
