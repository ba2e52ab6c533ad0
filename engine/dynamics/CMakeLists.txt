engine_module(engine_dynamics SOURCES equations.c USES engine_support expression)
