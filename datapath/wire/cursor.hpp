#pragma once

#include <boost/endian/conversion.hpp>

#include <array>
#include <cstring>

#include "base/bytes.hpp"

namespace verbena::wire {

// Reader and Writer step through a header's fields, and convert between network and host byte
// order. They do not check bounds: their callers check the length once, before the first field.

class Reader {
 public:
  explicit Reader(const std::byte* start) : at_{start} {}

  template <class T, std::size_t size = sizeof(T)>
  T get() {
    const auto* field = reinterpret_cast<const unsigned char*>(take(size).data());
    return boost::endian::endian_load<T, size, boost::endian::order::big>(field);
  }

  // Reads a field without converting its byte order.
  template <class T>
  T get_raw() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  Bytes take(std::size_t size) {
    at_ += size;
    return {at_ - size, size};
  }

 private:
  const std::byte* at_;
};

class Writer {
 public:
  explicit Writer(std::byte* start) : at_{start} {}

  template <class T, std::size_t size = sizeof(T)>
  void put(T value) {
    auto* field = reinterpret_cast<unsigned char*>(at_);
    boost::endian::endian_store<T, size, boost::endian::order::big>(field, value);
    at_ += size;
  }

  void put_raw(Bytes bytes) {
    std::memcpy(at_, bytes.data(), bytes.size());
    at_ += bytes.size();
  }

  std::byte* position() const { return at_; }

 private:
  std::byte* at_;
};

}  // namespace verbena::wire
