option(TANHD_FUZZ "Build the fuzzers, and everything with their coverage counters" OFF)
if(TANHD_FUZZ)
  if(NOT CMAKE_C_COMPILER_ID MATCHES Clang OR NOT TANHD_SANITIZE MATCHES address)
    message(FATAL_ERROR "TANHD_FUZZ needs clang and TANHD_SANITIZE=address,undefined.")
  endif()
  # Counters alone. A call at each comparison would slow every other test, and addresses and the
  # depth of the stack differ from run to run, so that a seed would not repeat one.
  add_compile_options(-fsanitize=fuzzer-no-link
                      -fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth)
endif()

# tanhd_module(NAME [OBJECT] [SOURCES file...] [USES target...])
#
# Makes the current folder a library. Its headers are included as "folder/file.h", and only by
# targets that list it under USES, so a dependency in the wrong direction does not compile.
# Without SOURCES it is made of every .c file there but main.c.
function(tanhd_module name)
  cmake_parse_arguments(ARG "OBJECT" "" "SOURCES;USES" ${ARGN})
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  if(NOT ARG_SOURCES)
    file(GLOB ARG_SOURCES CONFIGURE_DEPENDS *.c)
    list(FILTER ARG_SOURCES EXCLUDE REGEX "/main\\.c$")
  endif()
  set(view ${CMAKE_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${folder} SYMBOLIC)
  if(ARG_OBJECT)
    add_library(${name} OBJECT ${ARG_SOURCES})
  else()
    add_library(${name} STATIC ${ARG_SOURCES})
  endif()
  target_include_directories(${name} PUBLIC ${view})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  # The CPU's kernels parse nothing, and counters would slow every test that trains. With these four
  # checks of pointers, clang takes a minute to compile them; the address sanitizer still watches.
  if(TANHD_FUZZ AND name STREQUAL engine_cpu)
    target_compile_options(${name} PRIVATE -fno-sanitize=fuzzer-no-link
                           -fno-sanitize=alignment,null,object-size,pointer-overflow)
  endif()
endfunction()

# tanhd_test(NAME SOURCES file... USES target... [ARGUMENTS word...])
#
# Adds a cmocka suite, built as tests/NAME, which ctest runs with the ARGUMENTS.
function(tanhd_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;ARGUMENTS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_USES} PkgConfig::cmocka m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} ${ARG_ARGUMENTS})
endfunction()

# tanhd_optional_library(TARGET NAME PKG-CONFIG-MODULE FEATURE)
#
# For a library that core/base/library.h loads at run time, so that only its headers are needed.
# TARGET and those that use it get TANHD_HAS_NAME as 1 or 0. -DTANHD_NAME=OFF builds without it.
function(tanhd_optional_library target name module feature)
  option(TANHD_${name} "Build with ${feature}, if ${module} is installed" ON)
  set(found 0)
  if(TANHD_${name})
    pkg_check_modules(${name} QUIET ${module})
  endif()
  if(TANHD_${name} AND ${name}_FOUND)
    set(found 1)
    target_include_directories(${target} SYSTEM PUBLIC ${${name}_INCLUDE_DIRS})
  else()
    message(STATUS "Building without ${feature}, which needs ${module}")
  endif()
  set(TANHD_HAS_${name} ${found} CACHE INTERNAL "")
  target_compile_definitions(${target} PUBLIC TANHD_HAS_${name}=${found})
endfunction()
