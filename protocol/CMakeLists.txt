tanhd_module(protocol USES evaluate)
