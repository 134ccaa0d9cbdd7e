# shellcheck shell=bash
# The code for Android, Windows and macOS passes the compiler and clippy. Nothing is linked.

use_cross_rust
lint() {
    local target=$1
    shift
    say "Linting for $target"
    # Declaring zstd built spares a C compiler for each system.
    cargo clippy --locked --target "$target" "$@" \
        --config "target.$target.zstd.rustc-link-lib=['zstd']" -- --deny warnings
}
lint armv7-linux-androideabi --no-default-features
lint x86_64-pc-windows-msvc
lint aarch64-apple-darwin
