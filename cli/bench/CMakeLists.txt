tanhd_module(bench USES train)
