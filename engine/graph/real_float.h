/* Single floats as the reals of graph/rates.h, for plain C and for a GPU's threads. */
#ifndef GRAPH_REAL_FLOAT_H
#define GRAPH_REAL_FLOAT_H

typedef float real;

SOLVE real real_all(float x)
{
    return x;
}

SOLVE real real_sqrt(real x)
{
    return sqrtf(x);
}

/* Both keep a NaN in `x`. */
SOLVE real real_at_least(real x, real bound)
{
    return x < bound ? bound : x;
}

SOLVE real real_at_most(real x, real bound)
{
    return x > bound ? bound : x;
}

SOLVE real real_where_positive(real test, real x)
{
    return test > 0 ? x : 0;
}

#endif
