pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(engine)
if(TANHD_DAEMON)
  add_subdirectory(daemon)
endif()
