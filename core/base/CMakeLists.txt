find_library(B64_LIBRARY b64)
if(NOT B64_LIBRARY)
  message(FATAL_ERROR "libb64 is missing; install libb64-dev")
endif()

tanhd_module(base USES tanhd m PkgConfig::jansson ${B64_LIBRARY} ${CMAKE_DL_LIBS})
