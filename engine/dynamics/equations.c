/* Compiles equations to three-address code, by the grammar of expression/parser.h. Each instruction
 * writes a new slot, so the list has no branches and can be differentiated by walking it backwards.
 * The parser's nodes are those slots. */
#include "dynamics/equations.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "expression/parser.h"
#include "support/support.h"

#define MOST_QUOTED 100

const char *const dynamics_list_names[TEXTS] = {"states", "inputs", "targets", "parameters",
                                                "equations"};

/* Channels may be called "tank.level" or "S1(CO)", so names are matched and not tokenised. */
int find_name(const struct dynamics *dynamics, int count, const char *text)
{
    int found = -1;
    size_t best = 0;
    for (int slot = 0; slot < count; slot++) {
        const char *name = slot_name(dynamics, slot);
        const size_t length = strlen(name);
        if (strncasecmp(text, name, length) != 0 || word_length(text + length - 1) > 1)
            continue;
        const size_t fit = 2 * length + (strncmp(text, name, length) == 0);
        found = fit > best ? slot : found;
        best = fit > best ? fit : best;
    }
    return found;
}

struct compiler {
    struct parser parser; /* Its `start` is that of the equation in hand. */
    struct dynamics *dynamics;
    int equation, constants, most_nets;
};

/* Passes on a failure in either operand. */
static int emit(struct compiler *compiler, int code, int a, int b)
{
    struct system *system = &compiler->dynamics->system;
    if (a < 0 || b < 0)
        return -1;
    if (system->instruction_count == MAX_INSTRUCTIONS)
        return parser_fail(&compiler->parser, "the equations pass the limit of %d operations",
                           MAX_INSTRUCTIONS);
    system->instructions[system->instruction_count] = (struct instruction){code, a, b};
    return first_result_slot(system) + system->instruction_count++;
}

static int emit_constant(struct compiler *compiler, double value)
{
    if (!(fabs(value) <= FLT_MAX))
        return parser_fail(&compiler->parser, "the number is too large");
    if (compiler->constants == MAX_CONSTANTS)
        return parser_fail(&compiler->parser, "the equations pass the limit of %d numbers",
                           MAX_CONSTANTS);
    compiler->dynamics->numbers.constants[compiler->constants] = (float)value;
    return emit(compiler, OP_CONSTANT, 0, compiler->constants++);
}

static int emit_negative(struct compiler *compiler, int slot)
{
    return slot < 0 ? -1 : emit(compiler, OP_SUBTRACT, emit_constant(compiler, 0), slot);
}

/* Small whole powers are products, which every back end does on vectors. */
static int emit_power(struct compiler *compiler, int base, int exponent)
{
    const struct dynamics *dynamics = compiler->dynamics;
    const int index = exponent - first_result_slot(&dynamics->system);
    const struct instruction *made = index < 0 ? NULL : &dynamics->system.instructions[index];
    const float power =
        made && made->code == OP_CONSTANT ? dynamics->numbers.constants[made->b] : 0;
    if (power < 1 || power > 4 || power != floorf(power))
        return emit(compiler, OP_POWER, base, exponent);
    int product = base;
    for (int factors = 1; factors < (int)power; factors++)
        product = emit(compiler, OP_MULTIPLY, product, base);
    return product;
}

static int compile_number(struct parser *parser, double value)
{
    return emit_constant(parser->context, value);
}

static int compile_operation(struct parser *parser, enum operator_code code, int a, int b)
{
    static const enum opcode opcodes[] = {
        [OPERATOR_ADD] = OP_ADD,           [OPERATOR_SUBTRACT] = OP_SUBTRACT,
        [OPERATOR_MULTIPLY] = OP_MULTIPLY, [OPERATOR_DIVIDE] = OP_DIVIDE,
        [OPERATOR_MIN] = OP_MIN,           [OPERATOR_MAX] = OP_MAX,
        [OPERATOR_SQRT] = OP_SQRT,         [OPERATOR_EXP] = OP_EXP,
        [OPERATOR_LOG] = OP_LOG,           [OPERATOR_SIN] = OP_SIN,
        [OPERATOR_COS] = OP_COS,           [OPERATOR_TANH] = OP_TANH,
    };
    struct compiler *compiler = parser->context;
    if (code == OPERATOR_NEGATE)
        return emit_negative(compiler, a);
    if (code == OPERATOR_ABS)
        return emit(compiler, OP_MAX, a, emit_negative(compiler, a));
    if (code == OPERATOR_POWER)
        return emit_power(compiler, a, b);
    return emit(compiler, (int)opcodes[code], a, b);
}

static int read_name(struct parser *parser)
{
    const struct dynamics *dynamics = ((struct compiler *)parser->context)->dynamics;
    const int slot = find_name(dynamics, first_net_slot(&dynamics->system), parser->at);
    if (slot < 0)
        return PARSER_NO_NAME;
    parser->at += strlen(slot_name(dynamics, slot));
    return slot;
}

static int read_net(struct parser *parser, size_t length)
{
    const struct compiler *compiler = parser->context;
    struct system *system = &compiler->dynamics->system;
    const unsigned long number = strtoul(parser->at + strlen("net"), NULL, 10);
    if (number < 1 || number > (unsigned long)compiler->most_nets)
        return parser_fail(parser, "there is no %.*s; the network's outputs are net1 to net%d",
                           (int)length, parser->at, compiler->most_nets);
    parser->at += length;
    system->nets = (int)larger((size_t)system->nets, number);
    return first_net_slot(system) + (int)number - 1;
}

static int read_other_word(struct parser *parser, size_t length)
{
    const char *word = parser->at;
    const size_t net = strlen("net");
    if (length > net && strncasecmp(word, "net", net) == 0 &&
        strspn(word + net, "0123456789") == length - net)
        return read_net(parser, length);
    if (word[length] == '(')
        return parser_fail(parser,
                           "\"%.*s\" is none of sqrt, exp, log, sin, cos, tanh, abs, min and max",
                           (int)length, word);
    return parser_fail(parser, "\"%.*s\" is no state, input, parameter or network output (net1)",
                       (int)length, word);
}

static const struct language equation_language = {.has_line_commas = true,
                                                  .number = compile_number,
                                                  .operation = compile_operation,
                                                  .name = read_name,
                                                  .other_word = read_other_word};

/* Up to the comma that ends it, which is none that follows an operator. */
static int equation_length(const char *text)
{
    int length = 0;
    bool goes_on = false;
    for (int open = 0; text[length] && (text[length] != ',' || open > 0 || goes_on); length++) {
        open += (text[length] == '(') - (text[length] == ')');
        goes_on = text[length] == ' ' ? goes_on : strchr("+-*/^", text[length]) != NULL;
    }
    return length;
}

static int report_mistake(const struct compiler *compiler, struct tanhd_error *err)
{
    const struct parser *parser = &compiler->parser;
    const int length = equation_length(parser->start);
    return fail_with(err, TANHD_INVALID, "equations: equation %d, column %d of \"%.*s%s\": %s",
                     compiler->equation + 1, parser_column(parser),
                     length < MOST_QUOTED ? length : MOST_QUOTED, parser->start,
                     length > MOST_QUOTED ? "..." : "", parser->cause);
}

int equations_compile(struct dynamics *dynamics, const char *text, int most_nets,
                      struct tanhd_error *err)
{
    struct compiler compiler = {
        {&equation_language, &compiler, .at = text}, dynamics, .most_nets = most_nets};
    struct parser *parser = &compiler.parser;
    const int states = dynamics->system.states;
    for (; *(parser->at += strspn(parser->at, SPACES)); compiler.equation++) {
        parser->start = parser->at;
        int slot = parser_read(parser);
        if (slot >= 0 && !parser_take(parser, ",") && *parser->at)
            slot = parser_expected(parser, "an operator, or a comma before the next equation");
        if (slot < 0)
            return report_mistake(&compiler, err);
        if (compiler.equation < states)
            dynamics->system.rates[compiler.equation] = slot;
    }
    if (compiler.equation != states)
        return fail_with(err, TANHD_INVALID,
                         "equations: there are %d, for %d state%s; give one for each, in their "
                         "order, and break a line only after an operator",
                         compiler.equation, states, states == 1 ? "" : "s");
    return 0;
}
