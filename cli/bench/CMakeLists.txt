tanhd_module(bench USES config train)
