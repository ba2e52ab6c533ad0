# Only the toolkit's headers are needed to build: its libraries are opened at run time.
file(GLOB toolkits /usr/local/cuda-*)
find_path(TANHD_CUDA_INCLUDE cublasLt.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${toolkits}
          PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH DOC "The CUDA toolkit's headers, or OFF")

# These include further headers, which CUDA 11 has in the compiler's package. The result is not
# cached, so that installing that package is enough.
unset(TANHD_CUDA_COMPILES CACHE)
if(TANHD_CUDA_INCLUDE)
  include(CheckIncludeFiles)
  set(CMAKE_REQUIRED_FLAGS "-isystem \"${TANHD_CUDA_INCLUDE}\"")
  set(CMAKE_REQUIRED_QUIET ON)
  check_include_files("cuda.h;cublasLt.h;cublas_v2.h" TANHD_CUDA_COMPILES)
endif()
if(NOT TANHD_CUDA_COMPILES)
  if(TANHD_CUDA_INCLUDE)
    message(WARNING "The CUDA headers in ${TANHD_CUDA_INCLUDE} do not compile: building without GPU "
                    "support. They need cuda.h and crt/host_defines.h, which for CUDA 11.4 are in "
                    "the packages cuda-cudart-dev-11-4 and cuda-nvcc-11-4.")
  else()
    message(STATUS "No CUDA toolkit headers (cuda.h, cublasLt.h): building without GPU support")
  endif()
  set(TANHD_HAS_CUDA OFF CACHE INTERNAL "")
  engine_module(engine_cuda SOURCES absent.c USES engine_graph)
  return()
endif()
set(TANHD_HAS_CUDA ON CACHE INTERNAL "")

file(GLOB embedded CONFIGURE_DEPENDS kernels/*)
foreach(shared support/portable.h dynamics/rates.h dynamics/real.h dynamics/solver.h
               dynamics/system.h graph/convolution.h graph/rules.h)
  list(APPEND embedded ${PROJECT_SOURCE_DIR}/engine/${shared})
endforeach()
add_custom_command(
  OUTPUT kernel_sources.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=kernel_sources.c -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
          ${embedded}
  DEPENDS embed.cmake ${embedded})

engine_module(
  engine_cuda
  SOURCES blas.c blas_device.c compiler.c fused.c gemm.c gpu.c gpu_run.c library.c shooting.c
          ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.c
  USES engine_graph PkgConfig::zlib ${CMAKE_DL_LIBS})
target_include_directories(engine_cuda PUBLIC .)
target_include_directories(engine_cuda SYSTEM PUBLIC ${TANHD_CUDA_INCLUDE})
