tanhd_module(evaluate USES train)
