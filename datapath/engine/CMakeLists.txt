verbena_module(engine
  SOURCES background.cpp config.cpp counter_report.cpp engine.cpp event_queue.cpp host.cpp lane.cpp
          limits_option.cpp multicast.cpp port.cpp port_monitor.cpp registrar.cpp router.cpp xrc.cpp
  USES verbena::link verbena::transport PkgConfig::nl_route nlohmann_json::nlohmann_json)
