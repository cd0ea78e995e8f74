verbena_module(pool USES Boost::headers Threads::Threads)
