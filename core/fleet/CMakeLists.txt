tanhd_module(fleet USES evaluate)
