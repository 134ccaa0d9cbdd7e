# shellcheck shell=bash disable=SC2154
# scripts/build-android links all three ABIs, with a stand-in for the NDK made of Debian's clang and
# empty system libraries. The x86-64 library then runs here, found by a mock of Android's loader,
# on a few functions that stand in for bionic, and driven by `vkwitness android` through a fake adb.

install_packages libc6-dev-arm64-cross libc6-dev-armhf-cross
cargo build --locked --bin vkwitness

make_ndk() {
    local tools=$1/toolchains/llvm/prebuilt/linux-x86_64/bin triple headers name
    mkdir -p "$tools"
    ln -sf "$(command -v llvm-ar)" "$tools"
    while read -r triple headers; do
        mkdir -p "$1/$triple"
        for name in c dl m log nativewindow; do
            clang --target="$triple" -fuse-ld=lld -nostdlib -shared -x c /dev/null \
                -Wl,-soname,"lib$name.so" -o "$1/$triple/lib$name.so"
        done
        llvm-ar rc "$1/$triple/libunwind.a"
        cat >"$tools/$triple-clang" <<END
#!/bin/sh
exec clang --target=$triple -Qunused-arguments $headers -fuse-ld=lld -nostdlib -L'$1/$triple' "\$@" \\
    -Wl,--no-as-needed -lc -llog -lnativewindow
END
        chmod +x "$tools/$triple-clang"
    done <<END
aarch64-linux-android26 -isystem /usr/aarch64-linux-gnu/include
armv7a-linux-androideabi26 -isystem /usr/arm-linux-gnueabihf/include -D__ARM_PCS_VFP
x86_64-linux-android26 -isystem /usr/include/x86_64-linux-gnu
END
}
make_ndk "$ports/ndk"
(use_cross_rust && ANDROID_NDK_HOME=$ports/ndk PROFILE=dev scripts/build-android)

name=libVkLayer_vkwitness_capture.so
needed=(vkEnumerate{Device,Instance}{Extension,Layer}Properties vkGet{Device,Instance}ProcAddr)
for pair in arm64-v8a:AArch64 armeabi-v7a:ARM x86_64:X86-64; do
    abi=${pair%:*}
    about=$(llvm-readelf --file-header --segments --dynamic "$ports/android/$abi/$name")
    exports=$(llvm-nm --dynamic --defined-only --just-symbol-name "$ports/android/$abi/$name")
    expect "$abi: machine" "${pair#*:}" "$(awk '/Machine:/ { print $NF }' <<<"$about")"
    expect "$abi: name" "[$name]" "$(awk '/SONAME/ { print $NF }' <<<"$about")"
    expect "$abi: never unloaded" 1 "$(grep -c NODELETE <<<"$about")"
    expect "$abi: 16 KB pages" 0x4000 "$(awk '$1 == "LOAD" { print $NF }' <<<"$about" | sort -u)"
    expect "$abi: exports" "${needed[*]}" "$(grep '^vk[A-Z]' <<<"$exports" | xargs)"
done

say "Running the x86-64 library"
fake_adb=$PWD/tests/fake_adb
enter_scratch android
export FAKE_DEVICE=$PWD/device PATH=$fake_adb:$PATH ANDROID_HOME='' ANDROID_SERIAL=fake
mkdir -p device/{system,properties} symbols
echo x86_64 >device/abi
echo 30 >device/properties/ro.build.version.sdk
gcc -shared -fPIC "$sources/bionic.c" -Wl,--no-as-needed -lgcc_s -lm -o device/system/libc.so
for library in dl m log nativewindow; do ln -s libc.so "device/system/lib$library.so"; done
gcc -shared -fPIC "$sources/loader.c" -o device/system/libvulkan.so
gcc -g -O0 "$sources/app.c" -o symbols/app
llvm-strip symbols/app -o device/system/app
cat >device/launch <<'END'
LD_LIBRARY_PATH=$FAKE_DEVICE/system exec "$FAKE_DEVICE/system/app" "$(cat "$FAKE_DEVICE/ending")"
END

for ending in clean abrupt; do
    echo "$ending" >device/ending
    "$vkwitness" android com.example.game -o "$ending.gfxr" --layer "$ports/android" \
        --debug-dir symbols --set log_level=debug --set capture_compression_type=none 2>log ||
        fail "$(cat log device/output)"
    expect "$ending: the app's own checks" "done" "$(cat device/output)"
    expect "$ending: settings come from properties" 1 "$(grep -c 'memory is compared' device/logcat)"
    expect "$ending: the finding is in logcat" 1 "$(grep -c 'write-after-write' device/logcat)"
    expect_the_mistake "$ending: pulled findings" <"$ending.findings.jsonl"
    audit_here "$ending.gfxr" --debug-dir symbols | expect_the_mistake "$ending: audit of the capture"
done

"$vkwitness" convert clean.gfxr >calls.jsonl
expect "frame boundaries" 3 "$(grep -c '"vkFrameBoundaryANDROID"' calls.jsonl)"
expect "a hardware buffer's blocks" \
    "CreateHardwareBuffer vkGetAndroidHardwareBufferPropertiesANDROID FillMemory vkAllocateMemory DestroyHardwareBuffer" \
    "$(jq -r '(.function // .meta).name // empty | sub("Command$"; "")' calls.jsonl |
        sed -n '/^CreateHardwareBuffer/,/^DestroyHardwareBuffer/p' | xargs)"
expect "a hardware buffer's contents" 1 "$(grep -ac 'pixels of a hardware buffer' clean.gfxr)"
