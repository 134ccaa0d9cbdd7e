# shellcheck shell=bash
# What the parts of scripts/test-ports share.

host_target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
ports=$host_target/ports
vkwitness=$host_target/debug/vkwitness
sources=$PWD/tests/ports

install_basics
install_packages clang lld llvm jq

# Makes the cargo of this shell build for other systems. It compiles their standard libraries from
# source, which is the one way that works for every target with or without rustup.
use_cross_rust() {
    if [[ ! -d $(rustc --print sysroot)/lib/rustlib/src ]]; then
        if have micromamba; then
            local version
            version=$(rustc --version | cut -d ' ' -f 2)
            [[ -d $ports/rust-$version ]] ||
                micromamba create --quiet --yes --no-deps -p "$ports/rust-$version" -c conda-forge \
                    {rust,rust-src,rust-std-x86_64-unknown-linux-gnu}="$version"
            export PATH=$ports/rust-$version/bin:$PATH
        else
            rustup component add rust-src
        fi
    fi
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind CARGO_TARGET_DIR=$ports
}

# Goes into an empty folder, with lavapipe and none of the user's layers.
enter_scratch() {
    install_packages mesa-vulkan-drivers libvulkan-dev
    rm -rf "$ports/scratch/$1"
    mkdir -p "$ports/scratch/$1"
    cd "$ports/scratch/$1" || exit
    unset "${!VK_@}" "${!GFXRECON_@}" "${!VKWITNESS_CAPTURE@}" VKWITNESS VKWITNESS_DISABLE
    export XDG_DATA_HOME=$PWD/data VK_DRIVER_FILES=/usr/share/vulkan/icd.d/lvp_icd.x86_64.json
    [[ -f $VK_DRIVER_FILES ]] || VK_DRIVER_FILES=${VK_DRIVER_FILES/.x86_64/}
}

# expect WHAT EXPECTED ACTUAL
expect() {
    [[ $3 == "$2" ]] || fail "$1: expected '$2', but got '$3'"
    echo "ok: $1"
}

# The findings on standard input are the one mistake in app.c, with its line and its caller.
expect_the_mistake() {
    local line
    line=$(grep -n 'the mistake \*/' "$sources/app.c" | cut -d : -f 1)
    expect "$1" "write-after-write 3 app.c:$line record_frame main" "$(jq -r '
        .source as $at
        | "\(.rule) \(.count) \($at.file // "" | sub(".*[/\\\\]"; "")):\($at.line)"
            + " \($at.function) \($at.callers[0].function)"
        | gsub("[(][^)]*[)]"; "")')"
}

# What `audit` finds in a capture on Linux; further arguments go to it.
audit_here() {
    "$vkwitness" audit --format jsonl --fail-on never "$@"
}
