# tanhd_public_library(TARGET) settles what a shared library shows to users' programs: the headers in
# the current folder's include/, the symbols that start with tanhd_, and a soname.
#
# Symbols are bound when it is loaded, so that a first prediction does not visit the dynamic linker.
function(tanhd_public_library target)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,now
                      LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION 0
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
endfunction()
