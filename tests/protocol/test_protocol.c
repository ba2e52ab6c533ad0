#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "protocol/json_writer.h"
#include "protocol/lines.h"
#include "protocol/message.h"
#include "protocol/reports.h"

/* Feeds `input` in pieces, and writes each line followed by '|', or '!' for one that is too long.
 */
static void cut(const char *input, size_t piece, char *output)
{
    struct lines lines = {.limit = 5};
    for (size_t left = strlen(input); left > 0;) {
        size_t room;
        const size_t size = piece < left ? piece : left;
        memcpy(lines_space(&lines, &room), input, size);
        lines_add(&lines, size);
        input += size;
        left -= size;
        if (left == 0)
            lines_finish(&lines);
        struct line line;
        for (enum lines_result got; (got = lines_next(&lines, &line)) != LINES_NEED_MORE;) {
            if (got == LINES_LINE)
                output = mempcpy(output, line.text, line.size);
            *output++ = got == LINES_LINE ? '|' : '!';
        }
        lines_trim(&lines);
    }
    *output = '\0';
    lines_free(&lines);
}

static void lines_are_the_same_however_the_bytes_are_split(void **state)
{
    (void)state;
    const char *input = "one\n\nfive.\nsix...\nfar too long a line\ntwo\nlast";
    for (size_t piece = 1; piece <= strlen(input); piece++) {
        char output[64];
        cut(input, piece, output);
        assert_string_equal(output, "one||five.|!!two|last|");
    }
}

static void an_endless_line_takes_bounded_memory(void **state)
{
    (void)state;
    struct lines lines = {.limit = 100000};
    int reports = 0;
    for (int i = 0; i < 1000; i++) {
        size_t room;
        char *space = lines_space(&lines, &room);
        memset(space, 'x', room);
        lines_add(&lines, room);
        reports += lines_next(&lines, &(struct line){0}) == LINES_TOO_LONG;
    }
    assert_int_equal(reports, 1);
    assert_in_range(lines.capacity, 1, 2 * lines.limit);
    lines_free(&lines);
}

static void check_format(json_t *message, const char *wanted)
{
    size_t size;
    char *line = message_format(message, &size);
    assert_string_equal(line, wanted);
    assert_int_equal(size, strlen(wanted));
    free(line);
    json_decref(message);
}

static void numbers_are_short_yet_read_back_exactly(void **state)
{
    (void)state;
    check_format(json_pack("{s:[f, f]}", "v", 4.6, 21.3), "{\"v\":[4.6,21.3]}\n");
    check_format(json_pack("{s:f}", "v", 1 / 3.0), "{\"v\":0.3333333333333333}\n");
    check_format(json_pack("{s:[f]}", "v", 0.1 + 0.2), "{\"v\":[0.30000000000000004]}\n");
}

static void an_error_cut_in_mid_character_still_reaches_the_client(void **state)
{
    (void)state;
    struct error sent, received;
    error_set(&sent, ERROR_UNKNOWN_MODEL, "no model caf\xc3");
    json_t *reply = message_failure(&sent);
    assert_int_equal(message_check(reply, &received), -1);
    assert_int_equal(received.code, ERROR_UNKNOWN_MODEL);
    assert_string_equal(received.message, "no model caf?");
    json_decref(reply);
}

static void base64_is_one_line_and_gives_every_length_back(void **state)
{
    (void)state;
    unsigned char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(255 - i);
    for (size_t size = 0; size <= sizeof bytes; size++) {
        json_t *text = base64_to_json(bytes, size);
        assert_int_equal(json_string_length(text), (size + 2) / 3 * 4);
        size_t decoded_size;
        void *decoded = base64_from_json(text, &decoded_size);
        assert_int_equal(decoded_size, size);
        assert_memory_equal(decoded, bytes, size);
        free(decoded);
        json_decref(text);
    }
}

static void a_draft_reads_back_as_what_was_put_in(void **state)
{
    (void)state;
    const double edges[] = {0, 1, -0.1, 1e-4, 9.9e-5, 1e15, 999999999999999.9, DBL_MAX, 5e-324};
    const char text[] = "a\"b\\ \n\x01 \xc3\xa9";
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        const double number = (size_t)i < sizeof edges / sizeof *edges
                                  ? edges[i]
                                  : ldexp((double)(int64_t)seed, i % 80 - 85);
        struct json_writer writer = {0};
        json_writer_open(&writer, NULL, '[');
        json_writer_number(&writer, NULL, number);
        json_writer_integer(&writer, NULL, i ? (int64_t)seed : INT64_MIN);
        json_writer_text(&writer, NULL, text);
        json_writer_close(&writer, "]");
        json_t *read = json_loadb(writer.text, writer.size, 0, NULL);
        assert_true(json_is_real(json_array_get(read, 0)));
        assert_true(json_real_value(json_array_get(read, 0)) == number);
        assert_true(json_integer_value(json_array_get(read, 1)) == (i ? (int64_t)seed : INT64_MIN));
        assert_string_equal(json_string_value(json_array_get(read, 2)), text);
        json_decref(read);
        free(writer.text);
    }
}

/* Reports are stored with versions and in the history, so each of these must read back for ever. */
static void a_stored_report_reads_back_whole(void **state)
{
    (void)state;
    static const char *const stored[] = {
        "{'time':'2026-01-01T00:00:00.250Z','cause':'regular','rows':900,'capped':true,"
        "'left_out':[{'channel':'AT','missing':'label','rows':3}],'verdict':'promoted',"
        "'promoted':true,'reason':'better','steps':4000,'outliers':2,'mse':0.25,"
        "'scores':{'target':'y','metric':'mae','rows':40,'candidate':0.5,'incumbent':0.75},"
        "'shares':{'steady':0.0,'linear':1.0},'parameters':{'k':2.5,'lost':null},"
        "'backend':'cuda-blas','details':'a GPU','seconds':0.125,'version':7,"
        "'passed_over':[{'backend':'cuda-fused','reason':'too wide'}]}",
        "{'time':'2026-01-01T00:00:00Z','cause':'asked','verdict':'failed','promoted':false,"
        "'reason':'the round failed','error':{'code':'storage','message':'full'},'version':0,"
        "'passed_over':[]}",
        "{'time':'2026-01-01T00:00:00Z','cause':'rollback','verdict':'rolled_back',"
        "'promoted':false,'reason':'asked for','replaced':2,'version':1}",
        "{'time':'2026-01-01T00:00:00Z','cause':'first','verdict':'promoted','promoted':true,"
        "'reason':'sound','accuracy':0.5}",
    };
    for (size_t i = 0; i < sizeof stored / sizeof *stored; i++) {
        char text[1024];
        snprintf(text, sizeof text, "%s", stored[i]);
        for (char *quote = text; (quote = strchr(quote, '\''));)
            *quote = '"';
        json_t *json = json_loads(text, 0, NULL);
        struct round_report report, copy;
        struct error err;
        assert_int_equal(round_report_from_json(&report, json, &err), 0);
        assert_int_equal(round_report_copy(&copy, &report, &err), 0);
        round_report_free(&report);
        json_t *again = round_report_to_json(&copy);
        if (!json_equal(json, again))
            fail_msg("report %zu came back as %s", i, json_dumps(again, 0));
        round_report_free(&copy);
        json_decref(json);
        json_decref(again);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stored_report_reads_back_whole),
        cmocka_unit_test(a_draft_reads_back_as_what_was_put_in),
        cmocka_unit_test(lines_are_the_same_however_the_bytes_are_split),
        cmocka_unit_test(an_endless_line_takes_bounded_memory),
        cmocka_unit_test(numbers_are_short_yet_read_back_exactly),
        cmocka_unit_test(an_error_cut_in_mid_character_still_reaches_the_client),
        cmocka_unit_test(base64_is_one_line_and_gives_every_length_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
