# Stand-ins for the CUDA libraries, in BUILD/standin. They compute on the CPU, and fail on request.
function(standin target soname version)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE engine_cuda)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${soname}.so.${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/standin BUILD_RPATH "$ORIGIN")
  # They define CUDA's functions with simpler types than its headers declare.
  target_compile_options(${target} PRIVATE -Wno-missing-prototypes -Wno-unused-parameter)
endfunction()

standin(standin_driver libcuda 1 driver.c kernels.c layers.c)
target_link_libraries(standin_driver PRIVATE engine_cpu engine_graph engine_dynamics engine_support)
standin(standin_nvrtc libnvrtc 12 nvrtc.c)
standin(standin_cublas libcublas 12 cublas.c)
standin(standin_lt libcublasLt 12 lt.c)
standin(standin_lt_incomplete libcublasLt-incomplete 12 lt.c)
target_compile_definitions(standin_lt_incomplete PRIVATE INCOMPLETE)
foreach(target standin_nvrtc standin_cublas standin_lt standin_lt_incomplete)
  target_link_libraries(${target} PRIVATE standin_driver)
endforeach()

# The dynamic loader runs this one before the program, where no sanitizer can work yet.
add_library(standin_only MODULE only.c)
set_target_properties(standin_only PROPERTIES PREFIX "" OUTPUT_NAME only
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/standin)
target_compile_options(standin_only PRIVATE -fno-sanitize=all)
target_link_options(standin_only PRIVATE -fno-sanitize=all)

# The back ends' own suite, for what the host lays out and passes to the GPU.
if(NOT CMAKE_CROSSCOMPILING)
  foreach(variant fused-fp32 blas-fp32 blas-without-lt)
    add_test(NAME standin_${variant} COMMAND test_backends ${variant})
    set_tests_properties(standin_${variant} PROPERTIES ENVIRONMENT
                         "LD_LIBRARY_PATH=${CMAKE_BINARY_DIR}/standin;TANHD_REQUIRE_GPU=1")
  endforeach()
  foreach(suite layers dynamics)
    add_test(NAME standin_${suite} COMMAND test_${suite} blas-fp32)
    set_tests_properties(standin_${suite} PROPERTIES ENVIRONMENT
                         "LD_LIBRARY_PATH=${CMAKE_BINARY_DIR}/standin;TANHD_REQUIRE_GPU=1")
  endforeach()
  set_tests_properties(standin_blas-fp32 standin_blas-without-lt PROPERTIES LABELS slow)
endif()
