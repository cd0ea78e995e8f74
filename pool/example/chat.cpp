// A chat server's rooms and members, which any thread may use while another closes them.

#include <iostream>
#include <string>
#include <thread>

#include "pool/pool.hpp"

using verbena::pool::Dependency, verbena::pool::Handle, verbena::pool::Outcome, verbena::pool::Pool;

struct Room {
  std::string topic;
};

Handle<Room> open_room(Pool<Room>& rooms, const char* topic) {
  auto reservation = rooms.reserve();  // Lookups cannot find the room until it is published.
  reservation.construct(Room{topic});
  return std::move(reservation).publish().handle();
}

int main() {
  Pool<Room> rooms{100};
  const Handle<Room> lobby = open_room(rooms, "lifetimes");  // A handle keeps nothing alive.

  Dependency<Room> member = rooms.depend_on(lobby);
  if (rooms.destroy(lobby) == Outcome::busy) std::cout << member->topic << " has a member\n";
  member = {};

  std::size_t letters = 0;
  std::thread reader{[&] {
    // While this thread holds a Ref, destroy waits. Once destroy has begun, find returns nothing.
    while (const auto room = rooms.find(lobby)) letters += room->topic.size();
  }};
  if (rooms.destroy(lobby) == Outcome::done) std::cout << "the room is closed\n";
  reader.join();

  const Handle<Room> next = open_room(rooms, "something else");  // Reuses the lobby's slot.
  if (!rooms.find(lobby)) std::cout << "its handle finds nothing\n";
  rooms.destroy(next);
}
