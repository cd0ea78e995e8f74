verbena_module(wire
  SOURCES address.cpp arp.cpp ethernet.cpp frame.cpp icmp.cpp icrc.cpp ip.cpp mad.cpp packet.cpp
  USES verbena::base Boost::headers)
