// A library to preload. It caps socket buffers as the kernel does with its default rmem_max and
// wmem_max, which cannot be lowered for one network namespace.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" [[gnu::visibility("default")]] int setsockopt(int socket, int level, int name,
                                                         const void* value,
                                                         socklen_t size) noexcept {
  static constexpr int most = 208 << 10;
  const bool is_size =
      level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_RCVBUFFORCE || name == SO_SNDBUF);
  if (is_size && *static_cast<const int*>(value) > most) value = &most;
  return static_cast<int>(syscall(SYS_setsockopt, socket, level, name, value, size));
}
