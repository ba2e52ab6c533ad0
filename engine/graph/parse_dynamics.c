/* From a struct tanhd_dynamics to a graph: its lists of names, its network and its times.
 * dynamics/equations.c compiles the equations themselves. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/dynamics.h>

#include "dynamics/equations.h"
#include "expression/parser.h"
#include "graph/graph.h"
#include "support/support.h"

_Static_assert(TANHD_MAX_STATES == MAX_STATES && TANHD_MAX_PHYSICAL == MAX_PHYSICAL,
               "public limits");

enum {
    MAX_SUBSTEPS = 100,
    MAX_HISTORY = 500
};

/* One item of a list. */
struct item {
    const char *list, *name;
    int length;
    bool has_value;
    double value;
};

static int keep_text(struct dynamics *dynamics, const char *text, size_t length, size_t *offset,
                     struct tanhd_error *err)
{
    if (length >= sizeof dynamics->text - dynamics->text_size)
        return fail_with(err, TANHD_INVALID,
                         "equations: with the names, they pass the limit of %d bytes",
                         DYNAMICS_TEXT_SIZE);
    *offset = dynamics->text_size;
    memcpy(dynamics->text + *offset, text, length);
    dynamics->text_size += length + 1;
    return 0;
}

/* Takes "NAME" or, if the list has values, "NAME=NUMBER". Returns 1, 0 at the end, or -1. */
static int next_item(const char **at, bool has_values, struct item *item, struct tanhd_error *err)
{
    item->name = *at + strspn(*at, SPACES ",");
    const size_t whole = strcspn(item->name, ",");
    size_t length = has_values ? strcspn(item->name, ",=") : whole;
    *at = item->name + whole;
    item->has_value = length < whole;
    item->value = 0;
    if (item->has_value) {
        const char *number = item->name + length + 1;
        char *end;
        item->value = read_decimal(number, &end);
        if (length == 0 || end == number || end + strspn(end, SPACES) != *at ||
            !(fabs(item->value) <= FLT_MAX))
            return fail_with(err, TANHD_INVALID,
                             "%s: expected a name and a number, such as a=0.05, not \"%.*s\"",
                             item->list, (int)whole, item->name);
    }
    while (length > 0 && strchr(SPACES, item->name[length - 1]))
        length--;
    item->length = (int)length;
    return length > 0;
}

static int add_name(struct dynamics *dynamics, const struct item *item, struct tanhd_error *err)
{
    const int slot = first_net_slot(&dynamics->system);
    if (keep_text(dynamics, item->name, (size_t)item->length, &dynamics->names[slot], err) < 0)
        return -1;
    const char *name = slot_name(dynamics, slot);
    char *end;
    read_decimal(name, &end);
    if (*end == '\0' && strspn(name, "0123456789.") > 0)
        return fail_with(err, TANHD_INVALID, "%s: equations could not tell \"%s\" from a number",
                         item->list, name);
    for (int other = 0; other < slot; other++)
        if (strcmp(slot_name(dynamics, other), name) == 0)
            return fail_with(err, TANHD_INVALID, "%s: the name \"%s\" is already taken", item->list,
                             name);
    return 0;
}

/* Gives the list's names the next slots. `values` is NULL for a list that has none. */
static int read_names(struct dynamics *dynamics, int list, int *count, int most, float *values,
                      struct tanhd_error *err)
{
    const char *at = dynamics->text + dynamics->lists[list];
    struct item item = {.list = dynamics_list_names[list]};
    int found;
    for (; (found = next_item(&at, values != NULL, &item, err)) == 1; ++*count) {
        if (*count == most)
            return fail_with(err, TANHD_INVALID, "%s: equations take at most %d", item.list, most);
        if (list == TEXT_PARAMETERS && !item.has_value)
            return fail_with(err, TANHD_INVALID,
                             "parameters: \"%.*s\" needs a first guess, as in a=0.05", item.length,
                             item.name);
        if (add_name(dynamics, &item, err) < 0)
            return -1;
        if (values)
            values[*count] = (float)item.value;
    }
    return found;
}

static int read_targets(struct dynamics *dynamics, struct tanhd_error *err)
{
    struct system *system = &dynamics->system;
    const char *at = dynamics->text + dynamics->lists[TEXT_TARGETS];
    struct item item = {0};
    for (unsigned seen = 0; next_item(&at, false, &item, err) == 1;) {
        const int state = find_name(dynamics, system->states, item.name);
        if (state < 0 || strlen(slot_name(dynamics, state)) != (size_t)item.length)
            return fail_with(err, TANHD_INVALID, "states: the target \"%.*s\" must be one of them",
                             item.length, item.name);
        if (seen & 1U << state)
            return fail_with(err, TANHD_INVALID, "targets: \"%.*s\" comes twice", item.length,
                             item.name);
        seen |= 1U << state;
        system->observed[system->targets++] = state;
    }
    return system->targets > 0 ? 0 : fail_with(err, TANHD_INVALID, "targets: there are none");
}

static int read_lists(struct dynamics *dynamics, const struct tanhd_dynamics *given,
                      struct tanhd_error *err)
{
    const char *const texts[TEXTS] = {given->states, given->inputs, given->targets,
                                      given->parameters, given->equations};
    for (size_t i = 0; i < TEXTS; i++) {
        const char *text = texts[i] ? texts[i] : "";
        if (keep_text(dynamics, text, strlen(text), &dynamics->lists[i], err) < 0)
            return -1;
    }
    struct system *s = &dynamics->system;
    struct system_numbers *numbers = &dynamics->numbers;
    if (read_names(dynamics, TEXT_STATES, &s->states, MAX_STATES, numbers->state_offset, err) < 0 ||
        read_names(dynamics, TEXT_INPUTS, &s->inputs, MAX_SYSTEM_INPUTS, NULL, err) < 0 ||
        read_names(dynamics, TEXT_PARAMETERS, &s->physical, MAX_PHYSICAL, numbers->guess, err) < 0)
        return -1;
    return read_targets(dynamics, err);
}

static int read_times(struct dynamics *dynamics, const struct tanhd_dynamics *given,
                      struct tanhd_error *err)
{
    const unsigned substeps = given->substeps ? given->substeps : 1;
    if (substeps > MAX_SUBSTEPS)
        return fail_with(err, TANHD_INVALID, "substeps: expected 1 to %d", MAX_SUBSTEPS);
    if (given->history < 1 || given->history > MAX_HISTORY)
        return fail_with(err, TANHD_INVALID, "history: expected 1 to %d steps", MAX_HISTORY);
    if (given->horizon < 1)
        return fail_with(err, TANHD_INVALID, "horizon: equations need one of at least a step");
    const size_t steps = ((size_t)given->history + given->horizon) * substeps;
    if (steps > MAX_SOLVER_STEPS)
        return fail_with(err, TANHD_INVALID,
                         "horizon: with history and substeps, a prediction takes %zu steps of the "
                         "solver, and the limit is %d",
                         steps, MAX_SOLVER_STEPS);
    if (!(given->step / MAX_SUBSTEPS >= FLT_MIN && given->step <= FLT_MAX))
        return fail_with(err, TANHD_INVALID, "step: expected a time above 0");
    dynamics->step = given->step;
    dynamics->chooses_substeps = given->substeps == 0;
    dynamics_set_substeps(dynamics, substeps);
    dynamics->history = given->history;
    dynamics->horizon = given->horizon;
    return 0;
}

static int take_layers(struct tanhd_graph *graph, const struct tanhd_graph *network,
                       struct tanhd_error *err)
{
    struct system *system = &graph->dynamics.system;
    bool fits = graph_is_dense_text(network) && network->node_count <= MAX_SYSTEM_LAYERS &&
                tanhd_graph_outputs(network) <= MAX_NETS;
    for (size_t l = 0, source = 0; fits && l < network->node_count; l++) {
        const struct node *node = &network->nodes[l];
        fits = node->outputs <= MAX_SYSTEM_WIDTH;
        system->layers[system->layer_count++] =
            (struct system_layer){(int)node->inputs, (int)node->outputs, (int)node->activation,
                                  (int)node->packed, (int)source};
        source += node->inputs;
    }
    if (!fits)
        return fail_with(
            err, TANHD_INVALID,
            "layers: equations take up to %d dense layers, up to %d wide and with up to %d outputs",
            MAX_SYSTEM_LAYERS, MAX_SYSTEM_WIDTH, MAX_NETS);
    system->network_size = (int)network->packed_size;
    memcpy(graph->text, network->text, sizeof graph->text);
    return 0;
}

static int read_layers(struct tanhd_graph *graph, const char *layers, struct tanhd_error *err)
{
    struct tanhd_error cause;
    struct tanhd_graph *network =
        tanhd_graph_parse(layers, (size_t)first_physical_slot(&graph->dynamics.system), &cause);
    if (!network)
        return fail_with(err, cause.code, "layers: %s", cause.message);
    const int result = take_layers(graph, network, err);
    tanhd_graph_free(network);
    return result;
}

static bool is_used(const struct system *system, int slot)
{
    bool used = false;
    for (int i = 0; i < system->states; i++)
        used |= system->rates[i] == slot;
    for (const struct instruction *op = system->instructions;
         op < system->instructions + system->instruction_count; op++)
        used |= op->code != OP_CONSTANT && (op->a == slot || op->b == slot);
    return used;
}

/* What no equation reads could not be fitted, and is most likely a slip. */
static int check_use(const struct dynamics *dynamics, int nets, struct tanhd_error *err)
{
    const struct system *system = &dynamics->system;
    for (int slot = first_physical_slot(system); slot < first_net_slot(system); slot++)
        if (!is_used(system, slot))
            return fail_with(err, TANHD_INVALID, "parameters: \"%s\" is in no equation",
                             slot_name(dynamics, slot));
    for (int k = 0; k < nets; k++)
        if (!is_used(system, first_net_slot(system) + k))
            return fail_with(
                err, TANHD_INVALID,
                "equations: none has the network's output net%d; use it, or leave it out of layers",
                k + 1);
    return 0;
}

static int read_equations(struct tanhd_graph *graph, const char *layers, struct tanhd_error *err)
{
    struct dynamics *dynamics = &graph->dynamics;
    const struct system *system = &dynamics->system;
    const bool has_layers = layers && *layers;
    if (has_layers && read_layers(graph, layers, err) < 0)
        return -1;
    const int outputs = has_layers ? system->layers[system->layer_count - 1].outputs : MAX_NETS;
    if (equations_compile(dynamics, dynamics->text + dynamics->lists[TEXT_EQUATIONS], outputs,
                          err) < 0 ||
        check_use(dynamics, has_layers ? outputs : system->nets, err) < 0)
        return -1;
    if (has_layers || system->nets == 0)
        return 0;
    char usual[32];
    snprintf(usual, sizeof usual, "dense(10, tanh), dense(%d)", system->nets);
    return read_layers(graph, usual, err);
}

static void leave_unscaled(struct system_numbers *numbers)
{
    for (size_t i = 0; i < MAX_PHYSICAL; i++)
        numbers->physical_scale[i] = numbers->state_scale[i % MAX_STATES] =
            numbers->input_scale[i % MAX_SYSTEM_INPUTS] = numbers->net_scale[i % MAX_NETS] = 1;
}

struct tanhd_graph *tanhd_dynamics_parse(const struct tanhd_dynamics *dynamics,
                                         struct tanhd_error *err)
{
    struct tanhd_graph *graph = calloc_or_fail(1, sizeof *graph, err);
    if (!graph)
        return NULL;
    if (read_lists(&graph->dynamics, dynamics, err) < 0 ||
        read_equations(graph, dynamics->layers, err) < 0 ||
        read_times(&graph->dynamics, dynamics, err) < 0) {
        free(graph);
        return NULL;
    }
    leave_unscaled(&graph->dynamics.numbers);
    graph_set_segments(graph, 0, 0);
    return graph;
}

bool tanhd_graph_same_text(const struct tanhd_graph *a, const struct tanhd_graph *b)
{
    const struct dynamics *ours = &a->dynamics, *theirs = &b->dynamics;
    return a->inputs == b->inputs && strcmp(a->text, b->text) == 0 &&
           memcmp(ours->text, theirs->text, sizeof ours->text) == 0 && ours->step == theirs->step &&
           ours->horizon == theirs->horizon;
}

size_t tanhd_dynamics_history(const struct tanhd_graph *graph)
{
    return graph->dynamics.history;
}

size_t tanhd_dynamics_horizon(const struct tanhd_graph *graph)
{
    return graph->dynamics.horizon;
}

const char *tanhd_state_name(const struct tanhd_graph *graph, size_t index)
{
    const struct dynamics *dynamics = &graph->dynamics;
    return index < (size_t)dynamics->system.states ? slot_name(dynamics, (int)index) : NULL;
}

const char *tanhd_physical_name(const struct tanhd_graph *graph, size_t index)
{
    const struct system *system = &graph->dynamics.system;
    return index < (size_t)system->physical
               ? slot_name(&graph->dynamics, first_physical_slot(system) + (int)index)
               : NULL;
}
