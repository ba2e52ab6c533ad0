pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

tanhd_test(test_follow SOURCES test_follow.c guard.c publisher.c
           USES tanhd-follow protocol Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(test_follow PRIVATE ../daemon)
if(TANHD_SANITIZE)
  target_compile_definitions(test_follow PRIVATE SANITIZED)
endif()
