tanhd_module(models USES samples trainer)
