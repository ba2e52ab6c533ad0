tanhd_test(test_protocol SOURCES test_protocol.c USES protocol)
