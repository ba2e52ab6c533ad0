tanhd_test(test_follow SOURCES test_follow.c guard.c publisher.c
           USES tanhd-follow protocol Threads::Threads ${CMAKE_DL_LIBS})
if(TANHD_SANITIZE)
  target_compile_definitions(test_follow PRIVATE SANITIZED)
endif()
