tanhd_module(base USES tanhd m)
