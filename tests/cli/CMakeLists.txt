foreach(suite formats long_tables table)
  tanhd_test(test_${suite} SOURCES test_${suite}.c table_fixture.c USES tables)
endforeach()
