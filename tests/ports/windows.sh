# shellcheck shell=bash disable=SC2154
# The Windows program and layer capture and audit a windowed program under Wine, through to lavapipe,
# and GFXReconstruct replays the file on Linux.
#
# Wine's own loader has no layers, so a mock stands in for it. VKWITNESS_TEST_WINDOWS_LOADER may name
# Khronos's vulkan-1.dll instead, which then finds the layer through the registry.

install_packages gcc-mingw-w64-x86-64-win32 wine wine64 gfxreconstruct
cargo build --locked --bin vkwitness
(use_cross_rust && cargo build --locked --target x86_64-pc-windows-gnu)

enter_scratch windows
exec {display}< <(Xvfb -displayfd 1 -nolisten tcp 2>/dev/null)
xvfb=$!
read -ru "$display" number
export DISPLAY=:$number WINEPREFIX=$PWD/wine WINEDEBUG=-all LC_ALL=C.UTF-8
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=;vulkan-1=n'
trap 'wineserver --kill || true; kill "$xvfb"' EXIT
wineboot --init 2>/dev/null

folder='Spiele für 世界'
mkdir "$folder" include
ln -s /usr/include/vulkan /usr/include/vk_video include
cd "$folder" || exit
cp "$ports"/x86_64-pc-windows-gnu/debug/vkwitness.{exe,dll} .
compile() { x86_64-w64-mingw32-gcc -I ../include "$@"; }
compile -shared "$sources/process_prng.c" -o bcryptprimitives.dll
compile -g -O0 "$sources/app.c" -o dwarf.exe
clang --target=x86_64-w64-mingw32 -I ../include -g -gcodeview -O0 -fuse-ld=lld -Wl,--pdb=app.pdb \
    -L "$(dirname "$(compile -print-libgcc-file-name)")" "$sources/app.c" -o app.exe

listed() {
    wine reg query "$1\\SOFTWARE\\Khronos\\Vulkan\\$2" | grep -c 'capture.json *REG_DWORD *0x0' || true
}
wine vkwitness.exe install
expect "install registers" "1 1" "$(listed HKCU ImplicitLayers) $(listed HKCU ExplicitLayers)"
wine vkwitness.exe uninstall
expect "uninstall unregisters" "0 0" "$(listed HKCU ImplicitLayers) $(listed HKCU ExplicitLayers)"
expect "uninstall leaves no file" "" "$(find "$WINEPREFIX" -type f -ipath '*/vkwitness/*')"

if [[ -n ${VKWITNESS_TEST_WINDOWS_LOADER:-} ]]; then
    cp "$VKWITNESS_TEST_WINDOWS_LOADER" vulkan-1.dll
    # Wine's processes are all elevated, so that loader reads neither HKCU nor search paths.
    wine vkwitness.exe install --all-users
else
    compile -shared "$sources/loader.c" -o vulkan-1.dll
fi

for row in "app clean" "app abrupt" "dwarf clean"; do
    read -r program ending <<<"$row"
    capture="größe $program $ending"
    expect "$row: the app's own checks" "done" \
        "$(wine vkwitness.exe run -o "$capture.gfxr" -- "./$program.exe" "$ending" 2>log | tr -d '\r')"
    expect_the_mistake "$row: findings" <"$capture.findings.jsonl"
    expect "$row: no spool is left" "" "$(find . -name '*.spool')"
    audit_here "$capture.gfxr" --debug-dir . | expect_the_mistake "$row: audit on Linux"

    gfxrecon-replay --wsi xlib --remove-unsupported \
        --screenshot-all --screenshot-prefix "$program-$ending" "$capture.gfxr" >replay.log
    # Each frame is one grey, which reached the GPU only through mapped memory.
    greys=$(for frame in 1 2 3; do
        tail -c 2 "$program-${ending}_frame_$frame.bmp" | od -An -tu1 -N1
    done | xargs)
    expect "$row: replayed pixels" "40 80 120" "$greys"
done
