/* The solver on vectors, with a segment in each lane. */
#define REAL_IS_VECTOR
#include "cpu/solver_lanes.h"
#include "cpu/vec.h"

_Static_assert(sizeof(real) == sizeof(vec), "a real is one vector");

union either {
    real as_real;
    vec as_vec;
};

#define TO_VEC(x) ((union either){.as_real = (x)}.as_vec)
#define TO_REAL(v) ((union either){.as_vec = (v)}.as_real)

SOLVE real real_all(float x)
{
    return TO_REAL(vec_all(x));
}

SOLVE real real_sqrt(real x)
{
    return TO_REAL(vec_sqrt(TO_VEC(x)));
}

SOLVE real real_tanh(real x)
{
    return TO_REAL(vec_tanh(TO_VEC(x)));
}

SOLVE real real_at_least(real x, real bound)
{
    return TO_REAL(vec_at_least(TO_VEC(x), TO_VEC(bound)));
}

SOLVE real real_at_most(real x, real bound)
{
    return TO_REAL(vec_at_most(TO_VEC(x), TO_VEC(bound)));
}

SOLVE real real_where_positive(real test, real x)
{
    return TO_REAL(vec_where_positive(TO_VEC(test), TO_VEC(x)));
}

const struct solver vector_solver = {advance, integrate_batch};
