engine_module(engine_graph SOURCES executor.c graph.c initialise.c layers.c parse.c task.c
              USES engine_support)
