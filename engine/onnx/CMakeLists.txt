engine_module(engine_onnx SOURCES export.c writer.c USES engine_model)
