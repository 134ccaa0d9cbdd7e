//! Other people's programs: they run as without the layer, get no false alarm, and replay
//! wherever GFXReconstruct's own capture of them does.

use vkwitness::finding::Severity;

use crate::harness::{
    CAPTURE, Checked, Folder, GfxReconstruct, Program, Skip, Witnessed, assert_contains, attempt,
    installed, optional_prefix,
};
use crate::trimming;

fn debian(name: &str, arguments: &str) -> Checked<Program> {
    Ok(Program::new(installed(name)?).args(arguments.split_whitespace()))
}

/// Debian's builds of these lack Vulkan, or use too little of it.
fn recent(name: &str, arguments: &str) -> Checked<Program> {
    let path = optional_prefix("APPS")
        .map(|prefix| prefix.join("bin").join(name))
        .filter(|it| it.exists());
    let path =
        path.ok_or_else(|| Skip::optional(&format!("VKWITNESS_TEST_APPS offers no {name}")))?;
    Ok(Program::new(path).args(arguments.split_whitespace()))
}

/// `faults` are the rules that the program is known to break; any other finding is a note at most.
#[track_caller]
fn witness(folder: &Folder, program: &Program, status: i32, faults: &[&str]) -> Checked<Witnessed> {
    let witnessed = folder.witness(program, status)?;
    for finding in witnessed.findings.iter().filter(|it| it.severity > Severity::Note) {
        assert!(faults.contains(&&*finding.rule), "{} from {}", finding.rule, witnessed.outcome);
    }
    assert!(witnessed.findings.len() <= 20, "repeats do not fold: {}", witnessed.outcome);
    Ok(witnessed)
}

/// Every capture is read, and replayed too if `replays`. Returns the number of frames replayed.
fn read_and_replay(
    folder: &Folder,
    replays: impl FnOnce(&GfxReconstruct) -> bool,
) -> Checked<usize> {
    let stock = GfxReconstruct::find()?;
    let (replays, mut frames) = (replays(&stock), 0);
    for capture in folder.files(".gfxr") {
        let calls = stock.calls(folder, &capture)?;
        if replays {
            let replayed = stock.replay(folder, &capture)?;
            frames += replayed.len();
            if !replayed.is_empty() {
                trimming::assert_frames_replay_alike(folder, &capture, &replayed)?;
            } else if calls.iter().filter(|call| call.1.starts_with("vkQueueSubmit")).count() > 2 {
                trimming::assert_submits_replay_alike(folder, &capture)?;
            }
        }
    }
    Ok(frames)
}

/// Version 0.9.18 crashes on its own captures of some programs.
fn with_a_current_replayer(stock: &GfxReconstruct) -> bool {
    !stock.is_old
}

#[test]
fn vkcube() {
    attempt(|| {
        let (folder, program) = (Folder::new(), debian("vkcube", "--c 20")?);
        // It keeps a present's semaphore for each frame in flight, not for each image.
        witness(&folder, &program, 0, &["semaphore-reuse"])?;
        let stock = GfxReconstruct::find()?;
        stock.calls(&folder, CAPTURE)?;
        trimming::assert_frames_replay_alike(&folder, CAPTURE, &stock.replay(&folder, CAPTURE)?)?;
        stock.assert_replays_like_its_own(&folder, &program, 20)
    });
}

#[test]
fn vulkaninfo() {
    attempt(|| {
        let folder = Folder::new();
        let witnessed = witness(&folder, &debian("vulkaninfo", "")?, 0, &[])?;
        assert_contains(&witnessed.outcome.stdout, "llvmpipe");
        read_and_replay(&folder, |_| true).map(drop)
    });
}

#[test]
fn mpv() {
    attempt(|| {
        let folder = Folder::new();
        let summary = folder.run(&debian("vulkaninfo", "--summary")?).stdout;
        let device =
            summary.lines().find(|it| it.contains("deviceName")).and_then(|it| it.split_once("= "));
        let program = debian(
            "mpv",
            "--no-config --profile=gpu-hq --gpu-api=vulkan --frames=10 av://lavfi:testsrc2",
        )?
        // It refuses a software device unless asked for it by name.
        .args([format!("--vulkan-device={}", device.unwrap().1)]);
        // Its transitions do not chain with the acquisition's wait, and lack the access of the load.
        witness(
            &folder,
            &program,
            0,
            &["write-after-read", "read-after-write", "destroy-in-flight"],
        )?;
        read_and_replay(&folder, with_a_current_replayer).map(drop)
    });
}

#[test]
fn glmark2_on_zink() {
    attempt(|| {
        let folder = Folder::new();
        let scenes = "-s 160x120 -b shadow:nframes=10 -b desktop:nframes=10 -b buffer:nframes=10";
        let program = debian("glmark2", scenes)?
            .env("LIBGL_ALWAYS_SOFTWARE", "1")
            .env("MESA_LOADER_DRIVER_OVERRIDE", "zink")
            // Zink's own thread may present after glmark2 has destroyed its window: an X error.
            .env("GALLIUM_THREAD", "0");
        // It loads its depth buffer with no barrier after the last pass's store.
        let faults = ["write-after-read", "read-after-write", "leak"];
        assert_contains(&witness(&folder, &program, 0, &faults)?.outcome.stdout, "zink");
        assert_eq!(read_and_replay(&folder, |_| true)?, 30);
        Ok(())
    });
}

/// It never ends by itself.
#[test]
fn vkd3d_gears() {
    attempt(|| {
        let folder = Folder::new();
        let program = debian("vkd3d-gears", "")?.under(debian("timeout", "1.5")?);
        // Nothing orders its clearing passes before the next one's load, nor its work before the present.
        witness(&folder, &program, 124, &["read-after-write"])?;
        read_and_replay(&folder, |_| true).map(drop)
    });
}

#[test]
fn wgpu() {
    const SCRIPT: &str = r#"
from wgpu.utils.compute import compute_with_buffers
shader = """
    @group(0) @binding(0) var<storage, read> given: array<i32>;
    @group(0) @binding(1) var<storage, read_write> doubled: array<i32>;
    @compute @workgroup_size(1) fn main() { doubled[0] = 2 * given[0]; }"""
for n in range(20):
    given = memoryview(n.to_bytes(4, "little")).cast("i")
    assert compute_with_buffers({0: given}, {1: (1, "i")}, shader, n=1)[1][0] == 2 * n
"#;
    attempt(|| {
        let (folder, python) = (Folder::new(), debian("python3", "-c")?);
        if folder.run(&python.clone().args(["import wgpu"])).status != 0 {
            return Err(Skip::lacks("Python's wgpu"));
        }
        witness(&folder, &python.args([SCRIPT]).env("WGPU_BACKEND_TYPE", "Vulkan"), 0, &[])?;
        read_and_replay(&folder, with_a_current_replayer).map(drop)
    });
}

#[test]
fn ffmpeg() {
    attempt(|| {
        let folder = Folder::new();
        let program = recent(
            "ffmpeg",
            "-nostdin -v warning -init_hw_device vulkan -f lavfi -i testsrc2 -frames:v 10 \
             -vf hwupload,gblur_vulkan,hwdownload,format=yuv420p -f md5 -",
        )?;
        let checksum = folder.run(&program).exits_with(0).stdout;
        assert_contains(&checksum, "MD5=");
        assert_eq!(witness(&folder, &program, 0, &[])?.outcome.stdout, checksum);
        read_and_replay(&folder, with_a_current_replayer).map(drop)
    });
}

#[test]
fn ffplay_on_sdl_gpu() {
    attempt(|| {
        let folder = Folder::new();
        let program = recent("ffplay", "-autoexit -an -f lavfi testsrc2=d=1")?
            .env("SDL_RENDER_DRIVER", "gpu");
        witness(&folder, &program, 0, &[])?;
        assert!(read_and_replay(&folder, |_| true)? > 0);
        Ok(())
    });
}

#[test]
fn gtk4() {
    attempt(|| {
        let folder = Folder::new();
        folder.write(
            "text.node",
            r#"blur { blur: 6; child: text { font: "Sans 20"; glyphs: "Vulkan"; } }"#,
        );
        let program =
            recent("gtk4-rendernode-tool", "benchmark --renderer=vulkan --runs=5 text.node")?;
        witness(&folder, &program, 0, &[])?;
        read_and_replay(&folder, |_| true).map(drop)
    });
}
