//! `vkwitness android` against `tests/fake_adb`. The app is the demo, under this machine's own layer;
//! `scripts/test-ports android` puts a real Android library in its place.

use crate::harness::{
    Folder, Outcome, Program, assert_contains, attempt, eventually, example, vkwitness,
};
use crate::install::LAYER;
use std::fs;
use std::process::Stdio;

const APP: &str = "com.example.game";
const LIBRARY: &str = "libVkLayer_vkwitness_capture.so";
/// What the phone's owner had set, with everything that a shell would act on.
const EARLIER: &str = "it's $(touch injected) \"x\"; *";

struct Phone(Folder);

impl Phone {
    /// `then` is shell text that the app runs after the demo.
    fn new(then: &str) -> Self {
        let phone = Self(Folder::new());
        for folder in
            ["device/properties", "device/global", "layers/arm64-v8a", "layers/armeabi-v7a"]
        {
            fs::create_dir_all(phone.0.path(folder)).unwrap();
        }
        phone.0.write(&format!("layers/arm64-v8a/{LIBRARY}"), "64");
        phone.0.write(&format!("layers/armeabi-v7a/{LIBRARY}"), "32");
        phone.0.write("device/abi", "armeabi-v7a");
        phone.0.write("device/properties/ro.build.version.sdk", "34\n");
        phone.0.write("device/global/gpu_debug_layers", format!("{EARLIER}\n"));
        phone.0.run(&vkwitness(&["install", "--into", "device/share"])).exits_with(0);
        let launch = r#"
            cp libVkLayer*.so "$FAKE_DEVICE/library_at_launch"
            for file in "$FAKE_DEVICE"/properties/debug.vkwitness.*; do
                key=${file##*.}
                export "VKWITNESS_${key^^}=$(cat "$file")"
            done
            VKWITNESS=1 XDG_DATA_HOME=$FAKE_DEVICE/share "$DEMO" 2>>"$FAKE_DEVICE/logcat"
        "#;
        phone.0.write("device/launch", [launch, then].concat());
        phone
    }

    fn command(&self, arguments: &[&str]) -> Program {
        let path = format!(
            "{}/tests/fake_adb:{}",
            env!("CARGO_MANIFEST_DIR"),
            std::env::var("PATH").unwrap()
        );
        (vkwitness(&["android", "--layer", "layers", "-o", "game.gfxr"]).args(arguments))
            .env("PATH", path)
            .env("ANDROID_HOME", "")
            .env("FAKE_DEVICE", self.0.path("device"))
            .env("DEMO", &example("shadow_cascades").arguments[0])
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        self.0.run(&self.command(arguments))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path("device").join(name)).unwrap_or_default()
    }

    #[track_caller]
    fn assert_restored(&self) {
        let find = ["device/tmp", "device/global", "device/properties", "-type", "f"];
        let files = self.0.run(&Program::new("find").args(find)).stdout;
        assert_eq!(
            files,
            "device/global/gpu_debug_layers\ndevice/properties/ro.build.version.sdk\n"
        );
        assert_eq!(self.read("global/gpu_debug_layers").trim_end(), EARLIER);
        assert_eq!(self.read(&format!("app/{LIBRARY}")) + &self.read("pid"), "");
    }
}

const STAYS_OPEN: &str = r#"echo yes >"$FAKE_DEVICE/idle"; exec sleep 600"#;

#[test]
fn an_app_is_recorded_and_the_phone_restored() {
    attempt(|| {
        let phone = Phone::new("");
        let outcome = phone.run(&[APP, "--fail-on", "error"]).exits_with(1);
        assert_eq!(phone.read("library_at_launch"), "32");
        assert_eq!(phone.read("settings_at_launch"), format!("1\n{APP}\n{LAYER}\n"));
        assert_contains(&outcome.stderr, "examples/shadow_cascades/main.rs:");
        let rules: Vec<_> = phone.0.findings().into_iter().map(|it| it.rule).collect();
        assert!(rules.iter().any(|rule| &**rule == "undefined-discard"), "{outcome}");
        phone.assert_restored();
        assert_eq!(phone.0.path("device/app").read_dir().unwrap().count(), 0);
        Ok(())
    });
}

#[test]
fn ctrl_c_stops_the_app_and_still_brings_the_files() {
    attempt(|| {
        // It starts twice, as an app does that Android restarts.
        let phone = Phone::new(&format!(
            r#"VKWITNESS=1 XDG_DATA_HOME=$FAKE_DEVICE/share "$DEMO"; {STAYS_OPEN}"#
        ));
        let running = phone.0.start(&phone.command(&[APP, "--frames", "2,4"]), Stdio::null());
        assert!(eventually(|| !phone.read("idle").is_empty()));
        running.signal(libc::SIGINT);
        let outcome = running.finish().exits_with(0);
        assert_contains(&outcome.stderr, "recording to");
        let captures = ["game.2.gfxr", "game.2_frame_4.gfxr", "game.gfxr", "game_frame_4.gfxr"];
        assert_eq!(phone.0.files(".gfxr"), captures);
        phone.assert_restored();
        Ok(())
    });
}

#[test]
fn an_unplugged_phone_is_restored_later() {
    attempt(|| {
        let phone = Phone::new(r#"touch "$FAKE_DEVICE/unplugged""#);
        assert_contains(&phone.run(&[APP]).exits_with(2).stderr, "vkwitness android --restore");
        assert_eq!(phone.read("global/gpu_debug_app").trim(), APP);
        assert!(eventually(|| phone.read("pid").is_empty()));
        fs::remove_file(phone.0.path("device/unplugged")).unwrap();
        assert_contains(&phone.run(&["--restore"]).exits_with(0).stderr, "restored");
        phone.assert_restored();
        Ok(())
    });
}

#[test]
fn a_setting_reaches_the_phone_as_text() {
    attempt(|| {
        let phone = Phone::new("");
        let setting = format!("capture_process_name={EARLIER}");
        phone.0.write("device/launch", r#"cp ../properties/*process_name ../seen"#);
        let outcome = phone.run(&[APP, "--set", &setting]).exits_with(2);
        assert_contains(&outcome.stderr, "created no Vulkan instance");
        assert_eq!(phone.read("seen").trim_end(), EARLIER);
        phone.assert_restored();
        Ok(())
    });
}

#[test]
fn a_time_limit_ends_an_app_that_stays_open() {
    let phone = Phone::new("");
    phone.0.write("device/launch", STAYS_OPEN);
    assert_contains(&phone.run(&[APP, "--duration", "0"]).stderr, "created no Vulkan instance");
    phone.assert_restored();
}

#[test]
fn what_is_wrong_is_named_and_the_phone_left_alone() {
    let phone = Phone::new("");
    let refused = |arguments: &[&str], reason| {
        assert_contains(&phone.run(arguments).exits_with(2).stderr, reason);
        phone.assert_restored();
    };
    refused(&["com.example.game; reboot"], "only letters");
    refused(&["com.example.release"], "android:debuggable");
    refused(
        &[APP, "--activity", ".Gone; reboot"],
        "{com.example.game/.Gone; reboot} does not exist",
    );
    refused(&[APP, "--set", &format!("capture_process_name={}", "x".repeat(92))], "91 bytes");
    refused(&[APP, "--serial", "other"], "other is not connected");
    phone.0.write("device/abi", "x86_64");
    refused(&[APP], "no x86_64/libVkLayer");
    phone.0.write("device/properties/ro.build.version.sdk", "27\n");
    refused(&[APP], "Android 9");
    for (devices, reason) in [
        ("", "no device is connected"),
        ("fake\tunauthorized\r\n", "allow USB debugging"),
        ("fake\tdevice\nemulator-5554\tdevice\n", "--serial: fake, emulator-5554"),
    ] {
        phone.0.write("device/devices", devices);
        refused(&[APP], reason);
    }
}

#[test]
fn a_crash_dump_comes_along() {
    let phone = Phone::new("");
    phone.0.write("device/launch", r#"echo dump >"$(cat ../properties/*crash_dump_file)""#);
    phone.run(&[APP, "--no-capture", "--no-audit"]).exits_with(0);
    assert_eq!(fs::read_to_string(phone.0.path("game.vkdump")).unwrap(), "dump\n");
}
