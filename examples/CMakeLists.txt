# Builds the example against an installed tanhd, or as a part of tanhd's own build.
cmake_minimum_required(VERSION 3.16)
project(tanhd_example C)

if(NOT TARGET tanhd::follow)
  find_package(tanhd 0.1 REQUIRED)
endif()
add_executable(control_loop control_loop.c)
target_link_libraries(control_loop PRIVATE tanhd::follow)

# Users link it themselves. It is compiled here for the warnings and the linter.
if(TANHD_HAS_MODBUS)
  add_library(simulated_plc OBJECT simulated_plc.c)
endif()
