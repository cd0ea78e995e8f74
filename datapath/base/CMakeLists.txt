verbena_module(base USES fmt::fmt)
