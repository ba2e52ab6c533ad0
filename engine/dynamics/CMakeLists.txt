engine_module(engine_dynamics SOURCES equations.c estimate.c names.c parse.c scale.c series.c
              stretches.c USES engine_cpu)
