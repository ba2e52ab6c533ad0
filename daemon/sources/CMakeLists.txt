pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(mosquitto REQUIRED IMPORTED_TARGET libmosquitto)
pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  message(FATAL_ERROR "protoc-c is missing; install the package protobuf-c-compiler.")
endif()

add_custom_command(
  OUTPUT sparkplug.pb-c.c sparkplug.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. sparkplug.proto
  DEPENDS sparkplug.proto)
add_library(sparkplug_proto STATIC ${CMAKE_CURRENT_BINARY_DIR}/sparkplug.pb-c.c)
target_include_directories(sparkplug_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sparkplug_proto PUBLIC PkgConfig::protobuf_c)

tanhd_module(sources
  USES ingest samples sparkplug_proto PkgConfig::microhttpd PkgConfig::mosquitto PkgConfig::zlib)
