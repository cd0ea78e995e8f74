#!/usr/bin/env bash
# get-toolchain.sh ARCH FOLDER
#
# Gets what portable.cmake builds with. FOLDER/tools is conda-forge's compiler for glibc 2.28.
# FOLDER/libraries has Debian's packages for ARCH, unpacked and not installed. For a processor other
# than this machine's, FOLDER/root has the stock programs that the tests run under qemu-user.
set -euo pipefail
readonly arch=$1 folder=$2
declare -rA debian_names=([x86_64]=amd64 [aarch64]=arm64)
declare -rA conda_names=([x86_64]=linux-64 [aarch64]=linux-aarch64)

# With its own lists, apt can serve any processor without a change to this machine.
own_apt() {
  apt-get -qq -o "APT::Architecture=${debian_names[$arch]}" \
    -o "APT::Architectures=${debian_names[$arch]}" -o APT::Sandbox::User=root \
    -o "Dir::State::Lists=$folder/lists" -o Dir::State::Status=/dev/null \
    -o "Dir::Cache=$folder/lists" -o "Dir::Cache::Archives=$folder/packages" "$@"
}

unpack_into() {
  local package link
  for package in *.deb; do
    dpkg --extract "$package" "$1"
    rm "$package"
  done
  # Debian 12 has links to /lib, which must not lead to this machine's.
  find "$1" -type l -lname '/*' -print0 | while read -rd '' link; do
    ln -sfn "$1$(readlink "$link")" "$link"
  done
}

rm -rf "$folder"
mkdir -p "$folder"/{lists,packages}/partial
cd "$folder/packages"
micromamba create --quiet --yes --prefix "$folder/tools" --override-channels --channel conda-forge \
  "gxx_impl_${conda_names[$arch]}=14" "sysroot_${conda_names[$arch]}=2.28" >/dev/null
# The compiler would make every program search its own folder for libraries.
sed -i 's/-rpath [^ }]*//' "$folder"/tools/lib/gcc/*/*/specs

own_apt update
if [[ $arch != "$(uname -m)" ]]; then
  own_apt install --download-only --no-install-recommends rdmacm-utils libpcap0.8
  unpack_into "$folder/root"
  [[ -e $folder/root/lib ]] || ln -s usr/lib "$folder/root/lib"
  own_apt download librdmacm-dev librdmacm1 libgtest-dev libgmock-dev libpcap0.8-dev libpcap0.8
fi
# GCC's package is for libbacktrace.
own_apt download linux-libc-dev valgrind libcli11-dev libfmt-dev nlohmann-json3-dev \
  libisal-dev libisal2 libibverbs-dev libibverbs1 libnl-3-{dev,200} libnl-route-3-{dev,200} \
  "libgcc-$(g++ -dumpversion)-dev" \
  "$(apt-cache depends libboost-dev | awk '/Depends: libboost/ { print $2 }')"
unpack_into "$folder/libraries"
cd "$folder"
rm -r lists packages

# Debian has no static ISA-L. Under a name of its own, our copy cannot displace a program's.
isal=libraries/usr/lib/$arch-linux-gnu/libisal.so
cp --remove-destination "$(realpath "$isal")" "$isal"
patchelf --set-soname libverbena-isal.so "$isal"
touch complete
