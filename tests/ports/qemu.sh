# shellcheck shell=bash
# The library's own tests, the codec's and the auditor's pass on 64-bit and 32-bit Arm.
# The 64-bit program also audits a capture that was made here, and must find what this machine finds.
# shellcheck disable=SC2154

install_packages qemu-user gcc-aarch64-linux-gnu gcc-arm-linux-gnueabihf \
    libc6-dev-arm64-cross libc6-dev-armhf-cross
cargo build --locked --bin vkwitness --example shadow_cascades
(
    enter_scratch qemu
    xvfb-run -a "$vkwitness" run -o demo.gfxr -- "$host_target/debug/examples/shadow_cascades" 2>log
    audit_here demo.gfxr >expected.jsonl
    [[ -s expected.jsonl ]] || fail "the demo has no findings"
)

use_cross_rust
# Emulated, the tests of flat memory over very long streams take too long.
tests=(--lib --test codec --test audit_streams -- --skip flat::)
for row in "aarch64-unknown-linux-gnu aarch64-linux-gnu aarch64" \
    "armv7-unknown-linux-gnueabihf arm-linux-gnueabihf arm"; do
    read -r target triple processor <<<"$row"
    say "Testing on $target"
    options=(--locked --target "$target" --config "target.$target.linker='$triple-gcc'"
        --config "target.$target.runner='qemu-$processor -L /usr/$triple'")
    if [[ $processor == arm ]]; then
        # Only the layer is 32-bit: the program's SPIR-V disassembler needs 64-bit pointers.
        cargo test "${options[@]}" --no-default-features "${tests[@]}"
        continue
    fi
    cargo test "${options[@]}" "${tests[@]}"
    cargo run "${options[@]}" -- audit --format jsonl --fail-on never "$ports/scratch/qemu/demo.gfxr" |
        diff "$ports/scratch/qemu/expected.jsonl" -
    echo "ok: $target finds the same"
done
