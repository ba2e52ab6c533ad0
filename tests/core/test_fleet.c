/* The rules of borrowing that need no model, and which boxes listen to which. */
#include <stdio.h>
#include <string.h>

#include "evaluate/committee.h"
#include "fleet/neighbourhood.h"
#include "row_fixture.h"

#define CELLS (1U << 2 * CELL_DIGITS)

static void the_rings_cover_each_cell_once(void **state)
{
    (void)state;
    for (unsigned own = 0; own < CELLS; own += 397) {
        for (unsigned other = 0; other < CELLS; other++) {
            char cell[CELL_TEXT_SIZE], filter[CELL_TEXT_SIZE];
            cell_format(other, cell);
            for (size_t ring = 0; ring < RINGS; ring++) {
                const size_t fixed = strlen(ring_format(own, ring, filter)) - strlen("/#");
                assert_int_equal(strncmp(cell, filter, fixed) == 0, ring == ring_of(own, other));
            }
        }
    }
}

static void serial_numbers_spread_over_the_cells(void **state)
{
    (void)state;
    unsigned counts[CELLS / 16] = {0};
    for (int i = 0; i < 10000; i++) {
        char name[32];
        snprintf(name, sizeof name, "pump-%05d", i);
        counts[cell_of(name) / 16]++;
    }
    for (size_t i = 0; i < CELLS / 16; i++)
        assert_in_range(counts[i], 15, 65);
    assert_int_equal(cell_of("Pump-1"), cell_of("pump-1"));
}

static void one_wild_answer_moves_the_committee_little(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = a\ntarget = y\nstep = 1s");
    const double answers[] = {10, NAN, 1e90, 11, 12};
    double combined;
    committee_combine(f->spec, false, answers, 5, 1, &combined);
    expect_values(&combined, 11.5);
    committee_combine(f->spec, true, answers, 5, 1, &combined);
    expect_values(&combined, (10 + 11 + 12 + 16.5) / 4);
    committee_combine(f->spec, true, answers + 1, 1, 1, &combined);
    assert_true(isnan(combined));
    fixture_close(f);
}

static void members_that_all_disagree_give_even_odds(void **state)
{
    (void)state;
    struct fixture *f =
        fixture_open("inputs = a\ntarget = y\nstep = 1s\n[channel y]\ncategories = p, q, r");
    const double answers[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    double combined[3];
    committee_combine(f->spec, true, answers, 3, 3, combined);
    expect_values(combined, 1 / 3.0, 1 / 3.0, 1 / 3.0);
    fixture_close(f);
}

/* After so many labels, on which the two sides have errors of these sizes that never cancel. The
 * committee is then ranked anew, and is found to err by `later`. */
static double share_after_change(int64_t rows, int labels, double own, double borrowed,
                                 double later)
{
    struct fixture *f = fixture_open("inputs = a\ntarget = y\nstep = 1s");
    struct model_stats *stats = calloc(1, sizeof *stats + sizeof stats->targets[0]);
    stats->rows = rows;
    stats->targets[0] = (struct target_stats){.error = own, .usual_error = 10};
    const struct model_bundle local = {.spec = f->settings->models[0].spec, .stats = stats};
    const struct committee committee = {.errors = &borrowed};
    struct share_evidence evidence = {0};
    for (int i = 0; i < labels; i++)
        share_evidence_add(&evidence, &committee, &local, 0, &(double){0}, &own, &borrowed);
    borrowed = later;
    const double share = committee_share(&committee, &local, 0, &evidence);
    free(stats);
    fixture_close(f);
    return share;
}

static double share_after(int64_t rows, int labels, double own, double borrowed)
{
    return share_after_change(rows, labels, own, borrowed, borrowed);
}

static void a_committee_that_turns_worse_never_gains_by_it(void **state)
{
    (void)state;
    assert_true(share_after_change(50, 200, 1, 2, 4) < 0.01);
    assert_true(share_after_change(50, 200, 2, 1, 4) == 0.5);
    assert_true(share_after_change(50, 200, 2, 1, 40) == 0);
}

static void the_share_follows_the_evidence_and_the_age_of_the_model(void **state)
{
    (void)state;
    assert_true(share_after(50, 0, 1, 2) == 0.5);
    assert_true(share_after(50, 0, 1, 4) == 0.5);
    assert_true(share_after(50, 0, 1, 14) == 0);
    assert_true(share_after(1000, 0, 1, 4) == 0);
    assert_true(share_after(5000, 0, 1, 0.1) == 0);
    assert_true(share_after(50, 200, 1, 2) < 0.01);
    assert_true(share_after(50, 200, 2, 1) > 0.95);
    assert_true(share_after(5000, 200, 1, 0.9) == 0);
    assert_true(share_after(5000, 200, 3, 1) > 0.95);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rings_cover_each_cell_once),
        cmocka_unit_test(serial_numbers_spread_over_the_cells),
        cmocka_unit_test(one_wild_answer_moves_the_committee_little),
        cmocka_unit_test(members_that_all_disagree_give_even_odds),
        cmocka_unit_test(the_share_follows_the_evidence_and_the_age_of_the_model),
        cmocka_unit_test(a_committee_that_turns_worse_never_gains_by_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
