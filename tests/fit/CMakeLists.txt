tanhd_test(test_fit SOURCES test_fit.c USES tanhd-fit base Threads::Threads)
