pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(engine)
if(TANHD_HAS_CUDA)
  add_subdirectory(standin)
endif()
if(TANHD_DAEMON)
  include_directories(.) # For expect.h.
  add_subdirectory(core)
  add_subdirectory(protocol)
  add_subdirectory(daemon)
  add_subdirectory(cli)
  add_subdirectory(follow)
endif()
if(TANHD_DAEMON AND TANHD_FUZZ)
  add_subdirectory(fuzz)
elseif(TANHD_DAEMON)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL) # So that the linters find how to compile them.
endif()
