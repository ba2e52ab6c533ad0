#include "row_fixture.h"
#include "config/load.h"

struct counted_scan {
    struct fixture *fixture;
    sample_visitor visit;
    void *context;
};

static bool count_visit(void *context, const struct sample *sample)
{
    const struct counted_scan *scan = context;
    scan->fixture->visits++;
    return scan->visit(scan->context, sample);
}

static int scan_counting(void *context, const char *channel, int64_t after, int64_t until,
                         sample_visitor visit, void *visit_context, struct error *err)
{
    struct counted_scan scan = {context, visit, visit_context};
    const struct sample_source inner = sample_set_source(scan.fixture->set);
    return inner.scan(inner.context, channel, after, until, count_visit, &scan, err);
}

struct fixture *fixture_open(const char *text)
{
    static struct fixture fixture;
    char whole[1024];
    snprintf(whole, sizeof whole, "[model m]\n%s", text);
    fixture = (struct fixture){.source = {scan_counting, .context = &fixture}};
    fixture.settings = settings_parse(whole, "test.ini", "/", NULL, &fixture.err);
    expect_success(fixture.settings ? 0 : -1, &fixture.err);
    fixture.spec = settings_model(fixture.settings, "m", &fixture.err)->spec;
    fixture.set = sample_set_create(&fixture.err);
    fixture.live = live_row_create(fixture.spec, &fixture.err);
    return &fixture;
}

void fixture_close(struct fixture *fixture)
{
    dataset_free(&fixture->dataset);
    live_row_free(fixture->live);
    sample_set_free(fixture->set);
    settings_free(fixture->settings);
}

static void add(struct fixture *fixture, const char *channel, double seconds, struct sample sample)
{
    expect_success(time_from_seconds(seconds, &sample.time, &fixture->err), &fixture->err);
    expect_success(sample_set_add(fixture->set, channel, &sample, &fixture->err), &fixture->err);
}

void add_number(struct fixture *fixture, const char *channel, double seconds, double number)
{
    add(fixture, channel, seconds,
        (struct sample){.kind = isnan(number) ? SAMPLE_GAP : SAMPLE_NUMBER, .number = number});
}

void add_word(struct fixture *fixture, const char *channel, double seconds, const char *word)
{
    add(fixture, channel, seconds, (struct sample){.kind = SAMPLE_WORD, .word = word});
}

const double *features_at(struct fixture *fixture, double seconds)
{
    int64_t time = 0;
    expect_success(time_from_seconds(seconds, &time, &fixture->err), &fixture->err);
    return live_row_build(fixture->live, &fixture->source, time, NULL, 0, &fixture->err);
}

const struct dataset *build_window(struct fixture *fixture, struct window_size size, int64_t now)
{
    dataset_free(&fixture->dataset);
    fixture->visits = 0;
    expect_success(dataset_build(&fixture->dataset, fixture->spec, &size, &fixture->source, now,
                                 &fixture->err),
                   &fixture->err);
    return &fixture->dataset;
}

void expect_all_near(const double *got, const double *want, size_t count)
{
    assert_non_null(got);
    for (size_t i = 0; got && i < count; i++)
        expect_near(got[i], want[i]);
}
