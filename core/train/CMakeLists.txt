tanhd_module(train USES model Threads::Threads)
