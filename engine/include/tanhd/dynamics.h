/* Learned dynamics: differential equations in which a network stands for what is not known.
 *
 * To fit one: tanhd_dynamics_parse(), tanhd_dynamics_scale(), tanhd_graph_initialise(); then cut
 * the series up with tanhd_shooting_create(), and run its job like any other. The first
 * tanhd_graph_parameters() floats of a member, after tanhd_dynamics_tune(), make a model. */
#ifndef TANHD_DYNAMICS_H
#define TANHD_DYNAMICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/model.h>
#include <tanhd/run.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TANHD_MAX_STATES 8
#define TANHD_MAX_PHYSICAL 32

/* Lists are separated by commas, and NULL is an empty one. */
struct tanhd_dynamics {
    const char *states;     /* "upper=5, level". A value is where a hidden state usually is. */
    const char *inputs;     /* What drives the system. */
    const char *targets;    /* The states that are observed. */
    const char *parameters; /* "a=0.05, b=2": first guesses. */
    const char *equations;  /* Each state's change in a unit of time. */
    const char *layers;     /* Dense ones, whose outputs are net1, net2... Optional. */
    double step;            /* In units of time. */
    unsigned substeps;      /* Of the solver, in a step. 0: tanhd_dynamics_scale() chooses. */
    unsigned history;       /* Steps that a prediction looks at, the present one included. */
    unsigned horizon;       /* Steps that it looks ahead. */
};

/* Returns a graph that the caller releases with tanhd_graph_free(), or NULL with a message that
 * starts with the field at fault. Its features are each input's and then each target's history,
 * newest first, with NaN where there is no value. Its outputs are the targets at the horizon. */
struct tanhd_graph *tanhd_dynamics_parse(const struct tanhd_dynamics *dynamics,
                                         struct tanhd_error *err);

bool tanhd_graph_is_dynamic(const struct tanhd_graph *graph);

/* Whether both were parsed from the same text, so that one's parameters serve the other. */
bool tanhd_graph_same_text(const struct tanhd_graph *a, const struct tanhd_graph *b);

/* As they were given to tanhd_dynamics_parse(); 0 for a graph without equations. */
size_t tanhd_dynamics_history(const struct tanhd_graph *graph);
size_t tanhd_dynamics_horizon(const struct tanhd_graph *graph);

/* NULL past the last. Valid as long as the graph. */
const char *tanhd_state_name(const struct tanhd_graph *graph, size_t index);
const char *tanhd_physical_name(const struct tanhd_graph *graph, size_t index);

/* What was recorded. An input's value is the one that led up to its step. */
struct tanhd_series {
    size_t count;
    const int64_t *steps; /* Ascending. Any that are left out make a gap. */
    const double *values; /* [count][inputs + targets], with NaN where there is none. */
};

/* Returns a copy of the graph whose states, inputs, parameters and network outputs are scaled to
 * suit the series, so that one learning rate fits them all. Release it with tanhd_graph_free(). */
struct tanhd_graph *tanhd_dynamics_scale(const struct tanhd_graph *graph,
                                         const struct tanhd_series *series,
                                         struct tanhd_error *err);

/* A stretch length, in steps, that suits the series which the graph was scaled to. */
size_t tanhd_dynamics_stretch(const struct tanhd_graph *graph);

/* Sets, among one member's parameters, how far its state estimates trust a new observation. */
void tanhd_dynamics_tune(const struct tanhd_graph *graph, const struct tanhd_series *series,
                         float *parameters);

struct tanhd_shooting; /* A series cut into stretches, each with a starting state to be fitted. */

/* The series must outlive the result, which the caller releases with tanhd_shooting_free(). */
struct tanhd_shooting *tanhd_shooting_create(const struct tanhd_graph *graph,
                                             const struct tanhd_series *series, size_t length,
                                             struct tanhd_error *err);
void tanhd_shooting_free(struct tanhd_shooting *shooting); /* Accepts NULL. */

/* A job with a row for each stretch, oldest first, to be given its loss, batch and members. Its
 * graph's parameters are the model's and then [stretches][states]. Valid as long as `shooting`. */
struct tanhd_job tanhd_shooting_job(const struct tanhd_shooting *shooting);

/* Estimates one member's starting states from the model's parameters, which come before them. */
void tanhd_shooting_start(const struct tanhd_shooting *shooting, float *parameters);

/* Writes the fitted value of each named parameter. This and all that a model of equations predicts
 * is the median of the members whose share is not 0. */
void tanhd_model_physical(const struct tanhd_model *model, double values[TANHD_MAX_PHYSICAL]);

/* As tanhd_predict(), but writes every state at each of the next `steps`: [steps][states]. `plan`
 * is NULL or [steps][inputs], and an input keeps its last value where that has NaN. `outputs` gets
 * the targets at the horizon, which must then be within the steps. Either result may be NULL. */
void tanhd_simulate(struct tanhd_predictor *predictor, const double *features, const double *plan,
                    size_t steps, double *trajectory, double *outputs);

#ifdef __cplusplus
}
#endif

#endif
