tanhd_module(model USES features)
