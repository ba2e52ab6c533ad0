/* What the stand-in libraries share. The stand-in driver defines it. */
#ifndef STANDIN_H
#define STANDIN_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the file that $STANDIN_FAULTS names now holds this word. Tests change it at any time. */
bool standin_has_fault(const char *word);

/* Runs `work` on a copy of the arguments: at once, or at each replay of the graph being recorded.
 */
void standin_issue(void (*work)(const void *arguments), const void *arguments, size_t size);

/* The kernel of that name, or NULL. `source` is what its module was compiled from. */
struct standin_kernel {
    const char *name;
    void (*work)(const void *launch);
    size_t argument_size;
};

const struct standin_kernel *standin_find_kernel(const char *name);

struct standin_launch {
    const char *source;
    unsigned grid[3];
    _Alignas(8) char arguments[1024];
};

/* A batch of column-major products, as cuBLAS has them. Index 0 is a, 1 is b and 2 is c. */
struct standin_product {
    long m, n, k, count;
    float *matrices[3], keep;
    long strides[3], batch_strides[3];
    bool transposed[2];
    const float *bias;
    long bias_batch_stride;
};

void standin_multiply(const void *product);

#endif
