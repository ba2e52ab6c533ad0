tanhd_module(waveform USES base)
tanhd_optional_library(waveform KISSFFT kissfft-float waveforms)
