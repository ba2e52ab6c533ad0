tanhd_test(test_table SOURCES test_table.c USES tables)
