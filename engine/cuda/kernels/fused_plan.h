/* The shape that a fused kernel is compiled for. The host works it out, and writes it into the
 * kernel's source as the constant PLAN; so every field is an int. */
#ifndef KERNELS_FUSED_PLAN_H
#define KERNELS_FUSED_PLAN_H

enum {
    FUSED_MAX_LAYERS = 32,
    FUSED_MAX_WIDTH = 128, /* Of a layer, which a warp holds in registers. */
    FUSED_MAX_TEAMS = 12,  /* Each needs one of the block's barriers. */
    WARP_THREADS = 32,
    WARP_ROWS = 16, /* A row warp carries this many rows. */

    /* A layer's weights are cut into patches, the result of one instruction of the tensor cores. */
    PATCH_OUTPUTS = 16,
    PATCH_INPUTS = 8,
};

struct fused_layer {
    int inputs, outputs, activation;
    int state_weights, state_stride, state_biases; /* In a member's state. */
    int weights, weight_stride, biases;            /* In shared memory, in floats. */
    int input, input_stride, delta, delta_stride;  /* In shared memory, in fragments. */

    /* The update warps that own the weights. Neighbouring layers may share a team. Each warp has a
     * panel of so many patches down the outputs and across the inputs, or none if they run out. */
    int team, first_warp, warps;
    int panel_down, panel_across;
    int first_partial; /* Where its gradient is, among the floats that a block shares. */
};

struct fused_plan {
    int tf32, classifies;
    int shares_members;  /* Several blocks split each batch between them. */
    int has_tiles;       /* A block's rows do not all fit in one tile. */
    int resident_blocks; /* The compiler leaves registers for this many on a multiprocessor. */
    int row_warps, warps;
    int padded_size, feature_stride, label_stride, partial_size; /* In global memory, in floats. */
    int draws, shared_size;                                      /* In fragments. */

    int layer_count;
    struct fused_layer layers[FUSED_MAX_LAYERS];
};

#endif
