tanhd_module(report USES waveform evaluate)
