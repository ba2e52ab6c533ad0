/* The text of equations: what it means, and what is said of a mistake in it. */
#include <string.h>

#include "cpu/solver.h"
#include "problem.h"

static struct tanhd_dynamics with_equations(const char *equations)
{
    return (struct tanhd_dynamics){
        "x", "tank.level, S1(CO), k", "X", "K = 2", equations, NULL, 1, 1, 1, 1};
}

static void equations_are_read_as_in_mathematics(void **unused)
{
    (void)unused;
    static const struct {
        const char *text;
        double value;
    } cases[] = {
        {"K + x*4 - 6/K/3", 13},
        {"-x^2 + K**-1", -8.5},
        {"K^x^2", 512},
        {"(K - x)^3 * +.5e1", -5},
        {"K*k", 14},
        {"K *, (, k -, 1)", 12},
        {"K * TANK.LEVEL-s1(co)", 4},
        {"Sqrt(-K) + (-K)^0.5 + (-K)^-2", 0.25},
        {"min(x, max(K, 1)) + abs(1 - x),", 4},
        {"ln(exp(K)) + log(1) + cos(pi) + sin(0) + tanh(0)", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tanhd_error err;
        const struct tanhd_dynamics dynamics = with_equations(cases[i].text);
        struct tanhd_graph *graph = tanhd_dynamics_parse(&dynamics, &err);
        ASSERT_OK(graph);
        float slots[MAX_SLOTS] = {3, 5, 6, 7, 2}, slopes[MAX_SLOTS];
        equation_derivatives(&graph->dynamics, slots, 0, slopes);
        ASSERT_AT_MOST(fabs(slots[graph->dynamics.system.rates[0]] - cases[i].value), 1e-5,
                       cases[i].text);
        tanhd_graph_free(graph);
    }
}

static void assert_refused(struct tanhd_dynamics dynamics, const char *message)
{
    struct tanhd_error err;
    assert_null(tanhd_dynamics_parse(&dynamics, &err));
    assert_int_equal(err.code, TANHD_INVALID);
    if (!strstr(err.message, message))
        fail_msg("\"%s\" lacks \"%s\"", err.message, message);
}

static void a_mistake_in_an_equation_is_given_its_column(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"K*x, 2 + * x",
         "equation 2, column 5 of \"2 + * x\": expected a number, a name or \"(\", not \"*\""},
        {"K*xx", "column 3 of \"K*xx\": \"xx\" is no state, input, parameter or network output"},
        {"K*sqr(x)", "column 3 of \"K*sqr(x)\": \"sqr\" is none of sqrt,"},
        {"K*(x + 1", "column 9 of \"K*(x + 1\": expected an operator or \")\", but the text ends"},
        {"K x", "column 3 of \"K x\": expected an operator, or a comma"},
        {"2K", "column 2 of \"2K\": expected an operator"},
        {"min(K)", "column 6 of \"min(K)\": expected a second argument"},
        {"K + 1e99", "column 5 of \"K + 1e99\": the number is too large"},
        {"K + net9", "column 5 of \"K + net9\": there is no net9"},
        {"K − x", "column 3 of \"K − x\": expected an operator, or a comma before the next "
                  "equation, not \"−\""},
        {"K, x", "equations: there are 2, for 1 state; give one for each"},
        {"x", "parameters: \"K\" is in no equation"},
        {"K + net2", "none has the network's output net1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(with_equations(cases[i][0]), cases[i][1]);
    char text[1000] = "";
    assert_refused(with_equations(memset(text, '(', 100)), "nested more than 64 deep");
    for (char *end = text; end < text + 900;)
        end = stpcpy(end, "x+");
    assert_refused(with_equations(text), "the limit of 256 operations");
}

static void a_mistake_elsewhere_names_its_field(void **unused)
{
    (void)unused;
    static const struct {
        struct tanhd_dynamics dynamics;
        const char *message;
    } cases[] = {
        {{"x", "u", "y", "", "u", NULL, 1, 1, 1, 1},
         "states: the target \"y\" must be one of them"},
        {{"x", "x", "x", "", "x", NULL, 1, 1, 1, 1}, "inputs: the name \"x\" is already taken"},
        {{"x", "12", "x", "", "x", NULL, 1, 1, 1, 1}, "could not tell \"12\" from a number"},
        {{"a,b,c,d,e,f,g,h,x", "", "x", "", "x", NULL, 1, 1, 1, 1},
         "states: equations take at most 8"},
        {{"x", "", "x", "a", "a", NULL, 1, 1, 1, 1}, "\"a\" needs a first guess"},
        {{"x", "", "x", "a=0,05", "a", NULL, 1, 1, 1, 1}, "\"05\" needs a first guess"},
        {{"x", "", "x", "a=1 b=2", "a", NULL, 1, 1, 1, 1}, "expected a name and a number"},
        {{"x", "", "x", "", "net2", "dense(1)", 1, 1, 1, 1}, "outputs are net1 to net1"},
        {{"x", "", "x", "", "net1", "batchnorm", 1, 1, 1, 1},
         "layers: equations take up to 4 dense"},
        {{"x", "", "x", "", "x", NULL, 1, 10, 50, 500}, "5500 steps of the solver"},
        {{"x", "", "x", "", "x", NULL, 0, 1, 1, 1}, "step: expected a time above 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i].dynamics, cases[i].message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equations_are_read_as_in_mathematics),
        cmocka_unit_test(a_mistake_in_an_equation_is_given_its_column),
        cmocka_unit_test(a_mistake_elsewhere_names_its_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
