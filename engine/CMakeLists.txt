# A folder of the library: see tanhd_module(). The objects of all of them make up libtanhd.
function(engine_module name)
  tanhd_module(${name} OBJECT ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/engine/include)
  target_sources(engine_objects INTERFACE $<TARGET_OBJECTS:${name}>)
  target_link_libraries(engine_objects INTERFACE ${name})
endfunction()

# The library with its inner headers and symbols in reach, for tests.
add_library(engine_objects INTERFACE)

# A folder includes only from those before it.
add_subdirectory(support)
add_subdirectory(expression)
add_subdirectory(dynamics)
add_subdirectory(graph)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(identification)
add_subdirectory(model)
add_subdirectory(onnx)
add_subdirectory(run)

add_library(tanhd SHARED)
target_link_libraries(tanhd PRIVATE engine_objects)
tanhd_public_library(tanhd)
