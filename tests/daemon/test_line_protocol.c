/* InfluxDB's line protocol: its grammar, and what a bad line costs. */
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "expect.h"
#include "ingest/line_protocol.h"
#include "sink_fixture.h"

static struct notes notes;

/* Offers the text `piece` bytes at a time, as a socket would. */
static const char *read_in_pieces(const char *text, size_t piece, int64_t unit,
                                  enum line_ending ending)
{
    notes_start(&notes);
    struct line_reader reader = {.sink = &notes.sink, .unit = unit};
    const size_t size = strlen(text);
    size_t used = 0;
    for (size_t come = piece; come < size; come += piece)
        used += line_reader_read(&reader, text + used, come - used, SIZE_MAX, LINE_MORE);
    line_reader_read(&reader, text + used, size - used, SIZE_MAX, ending);
    return notes.text;
}

static void expect_reading(const char *text, const char *wanted)
{
    for (size_t piece = 1; piece <= strlen(text); piece++)
        assert_string_equal(read_in_pieces(text, piece, 1, LINE_WHOLE), wanted);
}

static void every_form_of_the_grammar_is_read(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"m a=7,b=-7.,c=.5,d=2e-3,e=1E+2", "m.a=7\nm.b=-7\nm.c=0.5\nm.d=0.002\nm.e=100\n"},
        {"m a=-7i,b=7u,c=18446744073709551615u", "m.a=-7\nm.b=7\nm.c=1.8446744073709552e+19\n"},
        {"m a=t,b=True,c=TRUE,d=F,e=false", "m.a=1\nm.b=1\nm.c=1\nm.d=0\nm.e=0\n"},
        {"m,z=1,ab=2,a=3 v=1 1767225598000000000", "m.a=3.ab=2.z=1.v=1 @-2\n"},
        {"  m   v=1   1767225598000000000  \r\n\r\n # note \"\n\nm v=2 \r\n", "m.v=1 @-2\nm.v=2\n"},
        {"a\\ b\\,c=d\\=e,k\\=1=v\\ 2\\,3 f\\ g\\==1", "a b,c=d\\=e.k=1=v 2,3.f g==1\n"},
        {"C:\\dir,t=\"q\" \"f\"=1", "C:\\dir.t=\"q\".\"f\"=1\n"},
        {"\uFEFFm,B=1,a=2 v=1", "m.a=2.B=1.v=1\n"},
        {"Tür °C=1", "Tür.°C=1\n"},
        {"m s=\"a, b=2 \\\"c\\\" \\\\\",v=1", "ignored m.s\nm.v=1\n"},
        {"m s=\"two\nlines\",v=1\nm v=2", "ignored m.s\nm.v=1\nm.v=2\n"},
        {"m mode=\"a \\\"b\\\" \\x\"\nm mode=\"\"", "m.mode=a \"b\" \\x\nm.mode=gap\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_reading(cases[i][0], cases[i][1]);
}

static void a_clock_in_doubt_admits_no_time_that_could_not_be_read_back(void **state)
{
    (void)state;
    static const char text[] = "m last=1 9214646399\nm v=1 9214646400\n";
    notes_start(&notes);
    notes.sink.latest = INT64_MAX;
    struct line_reader reader = {.sink = &notes.sink, .unit = SECOND};
    line_reader_read(&reader, text, strlen(text), SIZE_MAX, LINE_WHOLE);
    expect_text_has(notes.text, "m.last=1");
    expect_text_has(notes.text, "rejected: line 2: it is dated 2262-01-01T00:00:00Z");
}

static void a_bad_line_costs_only_itself(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"m v=NaN", "\"NaN\" is no value"},
        {"m v=+1", "no value"},
        {"m v=0x1p3", "no value"},
        {"m v=1e999", "no value"},
        {"m v=1e", "no value"},
        {"m v=.", "no value"},
        {"m v=", "no value"},
        {"m v=1.5i", "no value"},
        {"m v=-1u", "no value"},
        {"m v=9223372036854775808i", "no value"},
        {"m v=tRUE", "no value"},
        {"m good=1,v=x", "no value"},
        {"m v=1,", "key is empty"},
        {"m v", "has no value"},
        {"m", "no field"},
        {"m,t=1", "no field"},
        {",t=1 v=1", "measurement is empty"},
        {"m,t= v=1", "tag's value is empty"},
        {"m,t v=1", "tag has no value"},
        {"m,t=a=b v=1", "backslash"},
        {"m\tv=1", "tab"},
        {"m\xff v=1", "not UTF-8"},
        {"m v=1 w=2", "no timestamp"},
        {"m v=1 1.5", "no timestamp"},
        {"m v=1 1767225598000000000 # note", "follows the timestamp"},
        {"m s=\"a\"b", "closing quote"},
        {"m v=1,s=\"open", "not closed"},
        {"m s=\"open\\", "not closed"},
        {"m v=1 1767225600", "looks like seconds"},
        {"m v=1 1767225600000", "looks like milliseconds"},
        {"m v=1 1767225600000000", "looks like microseconds"},
        {"m v=1 -5", "set the sender's clock"},
        {"m v=1 1767226600000000000", "ahead of the clock"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[256], whole[sizeof notes.text];
        snprintf(text, sizeof text, "a v=1\n%s\nb v=2\nc s=\"x\",v=3\n", cases[i][0]);
        snprintf(whole, sizeof whole, "%s", read_in_pieces(text, SIZE_MAX, 1, LINE_WHOLE));
        expect_text_has(whole, "a.v=1\nrejected: line 2: ");
        expect_text_has(whole, cases[i][1]);
        assert_string_equal(strchr(strstr(whole, "rejected"), '\n'),
                            "\nb.v=2\nignored c.s\nc.v=3\n");
        expect_reading(text, whole);
    }
}

static void an_open_quote_holds_lines_back_until_the_stream_stalls(void **state)
{
    (void)state;
    static const char text[] = "m s=\"open\nm v=1\nm v=2";
    assert_string_equal(read_in_pieces(text, 5, 1, LINE_MORE), "");
    assert_string_equal(read_in_pieces(text, 5, 1, LINE_STALLED),
                        "rejected: line 1: a string's quote is not closed\nm.v=1\n");
    expect_text_has(read_in_pieces(text, 5, 1, LINE_CUT),
                    "m.v=1\nrejected: line 3: the stream ended");
}

static void timestamps_are_in_the_declared_unit(void **state)
{
    (void)state;
    assert_string_equal(read_in_pieces("m v=1 1767225599500", 99, MILLISECOND, LINE_WHOLE),
                        "m.v=1 @-0.5\n");
    expect_text_has(read_in_pieces("m v=1 1767225600000000000", 99, SECOND, LINE_WHOLE),
                    "looks like nanoseconds (ns), but seconds (s) are expected");
}

static void limits_cost_one_line_and_bound_what_is_held(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"m s=\"", "\"\nm v=1\n", "at most 1 MiB"},
        {"m s=\"\n#", "\nm v=1\n", "not closed"},
    };
    const size_t filler = (size_t)3 * SINK_MAX_BYTES;
    char *text = calloc(filler + 100, 1);
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char *end = stpcpy(text, cases[i][0]);
        stpcpy((char *)memset(end, 'x', filler) + filler, cases[i][1]);
        expect_text_has(read_in_pieces(text, 65536, 1, LINE_MORE), cases[i][2]);
        assert_string_equal(strstr(notes.text, "\nm.v"), "\nm.v=1\n");
    }
    stpcpy((char *)memset(text, 'x', 510) + 510, " v=1,vv=1\n");
    expect_text_has(read_in_pieces(text, 99, 1, LINE_WHOLE), "at most 512 bytes");
    assert_null(strstr(notes.text, "=1"));
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_the_grammar_is_read),
        cmocka_unit_test(a_clock_in_doubt_admits_no_time_that_could_not_be_read_back),
        cmocka_unit_test(a_bad_line_costs_only_itself),
        cmocka_unit_test(an_open_quote_holds_lines_back_until_the_stream_stalls),
        cmocka_unit_test(timestamps_are_in_the_declared_unit),
        cmocka_unit_test(limits_cost_one_line_and_bound_what_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
