engine_module(engine_graph SOURCES executor.c graph.c layers.c parse.c parse_dynamics.c task.c
              USES engine_dynamics)
