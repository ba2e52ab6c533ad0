pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(engine)
if(TANHD_HAS_CUDA)
  add_subdirectory(standin)
endif()
if(TANHD_DAEMON)
  add_subdirectory(daemon)
endif()
