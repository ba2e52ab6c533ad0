# shellcheck shell=bash
# Sourced by the other scripts: installs whatever they need and the machine lacks.

# What the programs link with.
# shellcheck disable=SC2034
libraries=(libb64-dev libcsv-dev libinih-dev libjansson-dev libmicrohttpd-dev libmosquitto-dev
    libprotobuf-c-dev libsqlite3-dev libsystemd-dev libuv1-dev libzstd-dev zlib1g-dev)

# What they load when they need it. A build goes on without any that the distribution lacks.
# shellcheck disable=SC2034
optional_libraries=(libkissfft-dev libmodbus-dev libsndfile1-dev)

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# A name without an architecture means this machine's, though another's may be installed.
is_installed() {
    local architectures
    architectures="all|$(dpkg --print-architecture)"
    [[ $1 != *:* ]] || architectures=${1#*:}
    grep -qxE "installed ($architectures)" \
        <(dpkg-query -W -f '${db:Status-Status} ${Architecture}\n' "${1%:*}" 2>/dev/null)
}

# alone NAME COMMAND... waits while another script runs a command under that name.
alone() {
    mkdir -p build
    { flock 9 && "${@:2}"; } 9>"build/$1.lock"
}

install_packages() {
    echo "Installing $*" >&2
    as_root apt-get update -qq >&2 &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
            --no-remove -o DPkg::Lock::Timeout=300 "$@" >&2
}

# need_packages DEBIAN-PACKAGE...
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "Not Debian or Ubuntu; make sure that the like of these is installed: $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} == 0)) || alone apt install_packages "${missing[@]}"
}

# want_packages DEBIAN-PACKAGE... installs those that can be had.
want_packages() {
    local package
    for package; do
        need_packages "$package" || echo "Going on without $package." >&2
    done
}

install_python() {
    [[ -x $1/bin/pip ]] || { need_packages python3-venv && python3 -m venv "$1"; } || return
    "$1/bin/pip" install --quiet --no-compile --disable-pip-version-check "${@:2}" >&2
}

# need_python FOLDER PYPI-PACKAGE... keeps them in a virtual environment there.
need_python() {
    alone pip install_python "$@"
}
