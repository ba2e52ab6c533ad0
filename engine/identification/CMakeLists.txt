engine_module(engine_identification SOURCES estimate.c scale.c stretches.c USES engine_cpu)
