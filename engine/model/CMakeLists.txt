engine_module(engine_model SOURCES file.c model.c predictor.c safetensors.c
              USES engine_cpu engine_identification PkgConfig::jansson PkgConfig::zlib)
