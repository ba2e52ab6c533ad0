/* A member's loss, worked out on the CPU as predictions are, whichever back end trained it. */
#ifndef RUN_SCORE_H
#define RUN_SCORE_H

#include "graph/task.h"

/* `parameters` are padded, and the matrices have passed task_check_shapes(). */
int score_member(const struct task *task, size_t member, const float *parameters,
                 const struct tanhd_matrix *features, const struct tanhd_matrix *labels,
                 double *loss, struct tanhd_error *err);

#endif
