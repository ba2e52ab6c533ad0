tanhd_module(report USES evaluate)
