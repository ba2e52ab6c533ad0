/* Runs the daemon's learning beside simulated plants that suffer mishaps, and prints a table of how
 * it fared. docs/accuracy.md has the results. It exits with 1 if any run misses a criterion.
 *
 *     simulate_mishaps [--auto] FIRST_SEED LAST_SEED [JOB [CASE...]]
 *
 * For each seed and job there is an undisturbed run, one for each kind of mishap, and some pairs.
 * JOB and CASE choose among those by the numbers that a miss is printed with. One case alone is
 * shown round by round. With --auto the models have `features = auto`. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trial.h"

#define PAIRS 6
#define CASES (MISHAP_KINDS + PAIRS)
#define SECOND_WITHIN 300 /* Steps after the first of a pair. */

enum {
    ROW_PAIRS = MISHAP_KINDS,
    ROW_UNDISTURBED,
    ROWS
};

struct tally {
    int runs, honest, recovered;
    double worst;
};

static enum mishap_kind draw_kind(enum job job, enum mishap_kind other, unsigned short random[3])
{
    for (;;) {
        const enum mishap_kind kind = (enum mishap_kind)(nrand48(random) % MISHAP_KINDS);
        if (kind != other && mishap_applies(kind, job))
            return kind;
    }
}

/* False if there is no such case for the trial's job. */
static bool draw_case(struct trial *trial, unsigned number)
{
    unsigned short random[3];
    plant_seed(random, trial->seed, 2 + number * JOBS + trial->job);
    const bool is_pair = number >= MISHAP_KINDS;
    const enum mishap_kind kind =
        is_pair ? draw_kind(trial->job, MISHAP_KINDS, random) : (enum mishap_kind)number;
    trial->mishaps[0] = mishap_draw(kind, TRIAL_EARLIEST, PLANT_ROUND, random);
    trial->mishaps[1] = mishap_draw(draw_kind(trial->job, kind, random), trial->mishaps[0].onset,
                                    SECOND_WITHIN, random);
    trial->mishap_count = is_pair ? 2 : 1;
    return mishap_applies(kind, trial->job);
}

static void print_trial(const struct trial *trial, unsigned number, struct judgement judgement)
{
    printf("seed %u, job %d, case %u (%s):", trial->seed, (int)trial->job, number,
           job_names[trial->job]);
    for (const struct mishap *each = trial->mishaps; each < trial->mishaps + trial->mishap_count;
         each++)
        printf(" %s at %zu to %zu (input %zu, gain %g);", mishap_names[each->kind], each->onset,
               each->end, each->input, each->gain);
    printf(" %s, error x%.2f\n", judgement.is_honest ? "honest" : "NOT HONEST", judgement.ratio);
    fflush(stdout);
}

static void run_and_count(struct trial *trial, const struct trial *undisturbed, unsigned number,
                          struct tally *tally)
{
    struct error err;
    if (trial_run(trial, &err)) {
        printf("seed %u, job %d, case %u: %s\n", trial->seed, (int)trial->job, number, err.message);
        exit(2);
    }
    const struct judgement judgement = trial_judge(trial, undisturbed);
    tally->runs++;
    tally->honest += judgement.is_honest;
    tally->recovered += judgement.has_recovered;
    tally->worst = fmax(tally->worst, judgement.ratio);
    if (trial->is_verbose || !judgement.is_honest || !judgement.has_recovered)
        print_trial(trial, number, judgement);
}

/* Returns whether every run has met both criteria. */
static bool print_table(struct tally tallies[ROWS][JOBS])
{
    bool is_clean = true;
    printf("\n| Honest / recovered / runs (worst error) | %s | %s | %s |\n|---|---|---|---|\n",
           job_names[0], job_names[1], job_names[2]);
    for (size_t row = 0; row < ROWS; row++) {
        const char *other = row == ROW_PAIRS ? "Two of these" : "None";
        printf("| %s |", row < MISHAP_KINDS ? mishap_names[row] : other);
        for (const struct tally *tally = tallies[row]; tally < tallies[row] + JOBS; tally++) {
            if (tally->runs > 0)
                printf(" %d / %d / %d (%.1f)", tally->honest, tally->recovered, tally->runs,
                       tally->worst);
            printf(" |");
            is_clean = is_clean && tally->honest == tally->runs && tally->recovered == tally->runs;
        }
        putchar('\n');
    }
    return is_clean;
}

static unsigned number_of(const char *text)
{
    return (unsigned)strtoul(text, NULL, 10);
}

static bool is_chosen(unsigned number, char **choices, int count)
{
    for (int i = 0; i < count; i++)
        if (number_of(choices[i]) == number)
            return true;
    return count <= 0;
}

int main(int argc, char **argv)
{
    const bool is_auto = argc > 1 && strcmp(argv[1], "--auto") == 0;
    argc -= is_auto;
    argv += is_auto;
    if (argc < 3) {
        fputs("usage: simulate_mishaps [--auto] FIRST_SEED LAST_SEED [JOB [CASE...]]\n", stderr);
        return 2;
    }
    static struct tally tallies[ROWS][JOBS];
    static struct trial undisturbed, trial;
    char **cases = argv + (argc > 4 ? 4 : argc);
    for (unsigned seed = number_of(argv[1]); seed <= number_of(argv[2]); seed++) {
        for (enum job job = 0; job < JOBS; job++) {
            if (!is_chosen(job, argv + 3, argc > 3))
                continue;
            undisturbed = (struct trial){job, seed, is_auto,
                                         .is_verbose = argc == 5 && number_of(cases[0]) == CASES};
            run_and_count(&undisturbed, &undisturbed, CASES, &tallies[ROW_UNDISTURBED][job]);
            for (unsigned number = 0; number < CASES; number++) {
                trial = (struct trial){job, seed, is_auto, .is_verbose = argc == 5};
                if (is_chosen(number, cases, argc - 4) && draw_case(&trial, number))
                    run_and_count(&trial, &undisturbed, number,
                                  &tallies[number < MISHAP_KINDS ? number : ROW_PAIRS][job]);
            }
        }
    }
    return print_table(tallies) ? 0 : 1;
}
