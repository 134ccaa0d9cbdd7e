# shellcheck shell=bash
# The code for Android, Windows and macOS passes the compiler and clippy. Nothing is linked.

use_cross_rust
# These misfire where `char` is unsigned or thread-locals are emulated.
differing=(unnecessary_cast missing_const_for_thread_local unwrap_or_default)
lint() {
    local target=$1
    shift
    say "Linting for $target"
    # Declaring zstd built spares a C compiler for each system.
    cargo clippy --locked --target "$target" "$@" \
        --config "target.$target.zstd.rustc-link-lib=['zstd']" -- --deny warnings "${differing[@]/#/--allow=clippy::}"
}
lint armv7-linux-androideabi --no-default-features
lint x86_64-pc-windows-msvc
# signal-hook compiles a C file, whose object is not needed here.
SDKROOT=/ CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true lint aarch64-apple-darwin
