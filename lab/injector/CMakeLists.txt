verbena_module(injector SOURCES injector.cpp USES ${CMAKE_DL_LIBS})
