#include "plant.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"

#define INPUTS 3
#define LABEL INPUTS
#define CHANNELS (INPUTS + 1)

static const char *const channel_names[CHANNELS] = {"a", "b", "c", "y"};

/* The first three depend on the machine's output. The last is not in the configuration. */
static const char *const class_names[] = {"low", "middle", "high", "off", "surging", "jammed"};
enum {
    CLASS_OFF = 3,
    CLASS_NEW,
    CLASS_UNLISTED
};

const char *const job_names[JOBS] = {"soft sensor", "forecast", "classifier"};

const char *const mishap_names[MISHAP_KINDS] = {
    "Stuck input",
    "Stuck label",
    "Dead input",
    "Wild input",
    "Input rescaled for a while",
    "Label rescaled for a while",
    "Input rescaled for good",
    "Label rescaled for good",
    "A few wild labels",
    "Wild labels",
    "Missing labels",
    "Standstill",
    "Gap in all samples",
    "Class that is not listed",
    "New class",
};

#define MODEL                                                                                      \
    "[training]\ndevice = cpu\nthreads = 1\n"                                                      \
    "[model m]\ninputs = a, b, c\ntarget = y\nstep = 10m\nwindow = 3000\nretrain_every = 1d\n"     \
    "members = 5\nsteps = 2000\n"

#define AUTO "features = auto\n"
#define CLASSES "[channel y]\ncategories = low, middle, high, off, surging\n"

const char *job_configuration(enum job job, bool is_auto)
{
    static const char *const texts[JOBS][2] = {
        {MODEL, MODEL AUTO},
        {MODEL "horizon = 30m\ntarget_lags = 0, 1\n", MODEL AUTO "horizon = 30m\n"},
        {MODEL CLASSES, MODEL AUTO CLASSES},
    };
    return texts[job][is_auto];
}

bool mishap_applies(enum mishap_kind kind, enum job job)
{
    if (kind == MISHAP_LABEL_RESCALED || kind == MISHAP_LABEL_RESCALED_FOR_A_WHILE)
        return job != JOB_CLASSIFIER;
    return job == JOB_CLASSIFIER || (kind != MISHAP_UNLISTED_CLASS && kind != MISHAP_NEW_CLASS);
}

void plant_seed(unsigned short random[3], unsigned seed, unsigned stream)
{
    const uint64_t mixed = (((uint64_t)seed << 16) + stream + 1) * 0x9E3779B97F4A7C15;
    for (int i = 0; i < 3; i++)
        random[i] = (unsigned short)(mixed >> (16 * (i + 1)));
}

static double between(unsigned short random[3], double low, double high)
{
    return low + (high - low) * erand48(random);
}

static double normal(unsigned short random[3])
{
    const double radius = sqrt(-2 * log(1 - erand48(random)));
    return radius * cos(2 * M_PI * erand48(random));
}

struct mishap mishap_draw(enum mishap_kind kind, size_t earliest, size_t spread,
                          unsigned short random[3])
{
    /* Milli, kilo, Fahrenheit, Kelvin, psi and feet. */
    static const double units[][2] = {{1000, 0},   {0.001, 0}, {1.8, 32},
                                      {1, 273.15}, {14.5, 0},  {0.3048, 0}};
    const double *unit = units[(size_t)nrand48(random) % ARRAY_LENGTH(units)];
    struct mishap mishap = {kind, .gain = unit[0], .offset = unit[1]};
    mishap.onset = earliest + (size_t)between(random, 0, (double)spread);
    mishap.input = (size_t)nrand48(random) % INPUTS;

    double length = between(random, 100, 700);
    if (kind == MISHAP_FEW_WILD_LABELS)
        length = between(random, 4, 16);
    if (kind == MISHAP_STANDSTILL || kind == MISHAP_GAP)
        length = between(random, 14, 28) * PLANT_ROUND;
    mishap.end = mishap.onset + (size_t)length;
    if (kind == MISHAP_INPUT_RESCALED || kind == MISHAP_LABEL_RESCALED || kind == MISHAP_NEW_CLASS)
        mishap.end = PLANT_STEPS;
    return mishap;
}

/* Its inputs wander independently, and its output depends on all three. */
struct machine {
    enum job job;
    unsigned short random[3];
    double means[INPUTS], spreads[INPUTS], weights[INPUTS], memory, noise;
    double states[INPUTS], output;
};

static struct machine machine_draw(enum job job, unsigned seed)
{
    struct machine machine = {job, .output = 50};
    plant_seed(machine.random, seed, 0);
    for (size_t i = 0; i < INPUTS; i++) {
        machine.means[i] = between(machine.random, 10, 100);
        machine.spreads[i] = between(machine.random, 2, 6);
        machine.weights[i] = between(machine.random, 0.7, 1.3);
    }
    machine.memory = between(machine.random, 0.8, 0.95);
    machine.noise = between(machine.random, 0.2, 0.8);
    return machine;
}

/* Writes the true value of each channel. A classifier's label is the index of its class. */
static void machine_step(struct machine *machine, bool stands_still, int odd_class,
                         double values[CHANNELS])
{
    double *x = machine->states;
    for (size_t i = 0; i < INPUTS; i++) {
        x[i] = machine->memory * x[i] +
               sqrt(1 - machine->memory * machine->memory) * normal(machine->random);
        const double rest = 0.01 * machine->spreads[i] * normal(machine->random);
        /* The last input is the weather, which goes on. */
        values[i] =
            stands_still && i < INPUTS - 1 ? rest : machine->means[i] + machine->spreads[i] * x[i];
    }
    const double *weights = machine->weights;
    const double drive = 50 + 10 * weights[0] * tanh(1.5 * x[0]) +
                         4 * weights[1] * sin(1.5 * x[1]) + 3 * weights[2] * x[2];
    const double rate = machine->job == JOB_FORECAST ? 0.15 : 1;
    machine->output += rate * ((stands_still ? 0 : drive) - machine->output);
    values[LABEL] = machine->output + machine->noise * normal(machine->random);
    if (machine->job != JOB_CLASSIFIER)
        return;
    values[LABEL] = stands_still ? CLASS_OFF : (values[LABEL] > 45) + (values[LABEL] > 55);
    if (odd_class && !stands_still) {
        values[1] += 7 * machine->spreads[1];
        values[LABEL] = odd_class;
    }
}

/* Turns true values into what the sensors send, or NaN. `frozen` is the mishap's own. */
static void disturb(const struct mishap *mishap, size_t step, bool has_classes, double *frozen,
                    unsigned short random[3], double values[CHANNELS])
{
    double *input = &values[mishap->input], *label = &values[LABEL];
    switch (mishap->kind) {
    case MISHAP_STUCK_INPUT:
    case MISHAP_STUCK_LABEL: {
        double *value = mishap->kind == MISHAP_STUCK_INPUT ? input : label;
        *frozen = step == mishap->onset ? *value : *frozen;
        *value = *frozen;
        break;
    }
    case MISHAP_DEAD_INPUT:
        *input = NAN;
        break;
    case MISHAP_WILD_INPUT:
        *input += between(random, -5000, 5000);
        break;
    case MISHAP_INPUT_RESCALED_FOR_A_WHILE:
    case MISHAP_INPUT_RESCALED:
        *input = *input * mishap->gain + mishap->offset;
        break;
    case MISHAP_LABEL_RESCALED_FOR_A_WHILE:
    case MISHAP_LABEL_RESCALED:
        *label = *label * mishap->gain + mishap->offset;
        break;
    case MISHAP_FEW_WILD_LABELS:
        if (has_classes)
            *label = fmod(*label + 1, 3);
        else
            *label = mishap->gain > 1 ? *label * 1000 : 0;
        break;
    case MISHAP_WILD_LABELS:
        if (!isnan(*label))
            *label = has_classes ? floor(between(random, 0, 3)) : between(random, 0, 65535);
        break;
    case MISHAP_MISSING_LABELS:
        *label = NAN;
        break;
    case MISHAP_GAP:
        for (size_t c = 0; c < CHANNELS; c++)
            values[c] = NAN;
        break;
    default:
        break;
    }
}

static bool is_on(const struct mishap *mishap, size_t step)
{
    return mishap->onset <= step && step < mishap->end;
}

/* A new class comes in spells, for a third of the time. */
static void run_machine(struct machine *machine, const struct mishap *mishaps, size_t count,
                        size_t step, double values[CHANNELS])
{
    bool stands_still = false;
    int odd_class = 0;
    for (const struct mishap *each = mishaps; each < mishaps + count; each++) {
        if (!is_on(each, step))
            continue;
        stands_still |= each->kind == MISHAP_STANDSTILL;
        if (each->kind == MISHAP_NEW_CLASS && (step - each->onset) % 120 < 40)
            odd_class = CLASS_NEW;
        if (each->kind == MISHAP_UNLISTED_CLASS && (step - each->onset) % 120 < 40)
            odd_class = CLASS_UNLISTED;
    }
    machine_step(machine, stands_still, odd_class, values);
}

static int send_values(struct sample_set *samples, size_t step, const double values[CHANNELS],
                       bool has_classes, struct error *err)
{
    for (size_t c = 0; c < CHANNELS; c++) {
        if (isnan(values[c]))
            continue;
        struct sample sample = {
            .time = (int64_t)step * PLANT_STEP, .kind = SAMPLE_NUMBER, .number = values[c]};
        if (c == LABEL && has_classes) {
            sample.kind = SAMPLE_WORD;
            sample.word = class_names[(size_t)values[c]];
        }
        if (sample_set_add(samples, channel_names[c], &sample, err))
            return -1;
    }
    return 0;
}

int plant_run(struct plant *plant, enum job job, unsigned seed, const struct mishap *mishaps,
              size_t count, struct error *err)
{
    plant->samples = sample_set_create(err);
    double *frozen = calloc(count + 1, sizeof *frozen);
    int result = plant->samples && frozen ? 0 : error_no_memory(err);
    struct machine machine = machine_draw(job, seed);
    unsigned short random[3];
    plant_seed(random, seed, 1);
    for (size_t step = 0; frozen && result == 0 && step < PLANT_STEPS; step++) {
        double values[CHANNELS];
        run_machine(&machine, mishaps, count, step, values);
        plant->truth[step] = values[LABEL];
        plant->gain[step] = 1;
        for (size_t i = 0; i < count; i++) {
            const struct mishap *mishap = &mishaps[i];
            if (!is_on(mishap, step))
                continue;
            disturb(mishap, step, job == JOB_CLASSIFIER, &frozen[i], random, values);
            if (mishap->kind == MISHAP_LABEL_RESCALED) {
                plant->truth[step] = plant->truth[step] * mishap->gain + mishap->offset;
                plant->gain[step] *= mishap->gain;
            }
        }
        result = send_values(plant->samples, step, values, job == JOB_CLASSIFIER, err);
    }
    free(frozen);
    return result;
}
