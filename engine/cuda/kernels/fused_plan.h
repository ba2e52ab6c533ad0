/* The shape that a fused kernel is compiled for. The host works it out, and writes it into the
 * kernel's source as the constant PLAN; so every field is an int. */
#ifndef KERNELS_FUSED_PLAN_H
#define KERNELS_FUSED_PLAN_H

enum {
    FUSED_MAX_LAYERS = 32,
    FUSED_MAX_WIDTH = 128, /* Of a layer, which a warp holds in registers. */
    WARP_THREADS = 32,
    WARP_ROWS = 16,                  /* A row warp carries this many rows. */
    PATCH_SIDE = 16,                 /* An update warp owns squares of weights this wide. */
    PATCH_FLOATS = 9 * WARP_THREADS, /* Each thread has eight weights and a bias. */
};

struct fused_layer {
    int inputs, outputs, activation;
    int state_weights, state_stride, state_biases; /* In a member's state. */
    int weights, weight_stride, biases;            /* In shared memory, in floats. */
    int input, input_stride, delta, delta_stride;  /* In shared memory, in fragments. */
    int first_patch, patch_columns;
};

struct fused_plan {
    int tf32, classifies;
    int shares_members; /* Several blocks split each batch between them. */
    int row_warps, update_warps;
    int patches, patches_per_warp;
    int padded_size, feature_stride, label_stride; /* In global memory, in floats. */
    int shared_size;                               /* In fragments. */

    int layer_count;
    struct fused_layer layers[FUSED_MAX_LAYERS];
};

#endif
