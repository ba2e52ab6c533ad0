tanhd_module(train USES model)
