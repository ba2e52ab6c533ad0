tanhd_module(trainer USES config protocol store train)
