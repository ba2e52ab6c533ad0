tanhd_module(ops USES publish)
