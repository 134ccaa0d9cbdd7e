# shellcheck shell=bash
# Sourced by the other scripts: prepares a Debian or Ubuntu machine, doing only what is missing.

say() {
    printf '\n==> %s\n' "$*" >&2
}

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if [[ $EUID -eq 0 ]]; then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        fail "this needs root, and there is no sudo: $*"
    fi
}

# Installs the named packages. One that this release does not offer is only reported, since
# whatever needs it will say so.
install_packages() {
    if ! have apt-get; then
        say "No apt here; assuming the equivalents of these are installed: $*"
        return
    fi
    local package missing=() offered=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0

    say "Installing ${missing[*]}"
    as_root apt-get update -qq
    for package in "${missing[@]}"; do
        if [[ $(LC_ALL=C apt-cache policy "$package") =~ Candidate:\ [0-9] ]]; then
            offered+=("$package")
        else
            say "This release has no package $package"
        fi
    done
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${offered[@]}" >&2
}

rust_is_recent() {
    have cargo && have rustc || return 1
    local needed found
    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(rustc --version | cut -d ' ' -f 2)
    printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet
}

install_rust() {
    rust_is_recent && return
    export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
    hash -r
    rust_is_recent && return

    say "Installing Rust"
    if have rustup; then
        rustup toolchain install stable
    else
        install_packages ca-certificates curl
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
    fi
    export RUSTUP_TOOLCHAIN=stable
    hash -r
    rust_is_recent || fail "Rust is still older than Cargo.toml's rust-version"
}

# What it takes to build the project and to run its examples, apart from a driver.
install_basics() {
    install_packages gcc libc6-dev glslang-tools libvulkan1 libx11-6 vulkan-tools xauth xvfb
    install_rust
}
