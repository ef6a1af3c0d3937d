#!/bin/sh
# Get the programs that some tests need from the system's package manager, where that is possible.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

install() {
    if command -v apt-get; then
        as_root apt-get update -qq &&
            as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"
    elif command -v dnf; then
        as_root dnf install -y "${1%-server}"
    elif command -v brew; then
        brew install "${1%-server}"
    fi
}

for program in redis-server chromium; do
    command -v $program >/dev/null || install $program >/dev/null 2>&1
    command -v $program >/dev/null || echo "Could not install $program, so its tests will be skipped."
done
