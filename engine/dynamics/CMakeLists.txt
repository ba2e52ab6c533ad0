engine_module(engine_dynamics SOURCES equations.c names.c USES engine_support)
