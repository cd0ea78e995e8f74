verbena_module(base USES verbena::pool fmt::fmt)
