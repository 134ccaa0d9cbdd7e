//! The stock tools that must be able to read our captures, and the layer that we compare with.

use std::path::PathBuf;

use serde_json::Value;

use super::{CAPTURE, Checked, Folder, Outcome, Program, Skip, optional_prefix};

/// Blue, green and red of each pixel, from the top row down.
#[derive(PartialEq)]
pub struct Pixels(Vec<[u8; 3]>);

impl Pixels {
    pub fn from_bgra(bytes: &[u8]) -> Self {
        Self(bytes.chunks(4).map(|it| [it[0], it[1], it[2]]).collect())
    }

    fn from_bmp(file: &[u8]) -> Self {
        let field =
            |offset: usize| u32::from_le_bytes(file[offset..][..4].try_into().unwrap()) as usize;
        let (start, width, pixel_size) = (field(10), field(18), usize::from(file[28] / 8));
        let rows = file[start..].chunks((width * pixel_size).next_multiple_of(4)).rev();
        Self(
            rows.flat_map(|row| row.chunks(pixel_size).take(width))
                .map(|it| [it[0], it[1], it[2]])
                .collect(),
        )
    }

    fn is_plain(&self) -> bool {
        self.0.iter().all(|pixel| *pixel == self.0[0])
    }
}

pub struct GfxReconstruct {
    root: PathBuf,
    /// Debian's 0.9.18, which has its own options and cannot replay everything that it records.
    pub is_old: bool,
}

impl GfxReconstruct {
    pub fn find() -> Checked<Self> {
        let mut found =
            Self { root: optional_prefix("GFXR").unwrap_or("/usr".into()), is_old: false };
        found.is_old =
            Folder::new().run(&found.tool("info")?.args(["--version"])).stdout.contains(" 0.9.");
        Ok(found)
    }

    /// The first of an installed and a built path that exists.
    fn file(&self, paths: [&str; 2]) -> Checked<PathBuf> {
        let found = paths.map(|path| self.root.join(path)).into_iter().find(|path| path.exists());
        found.ok_or_else(|| Skip::lacks(&format!("GFXReconstruct's {}", paths[0])))
    }

    pub fn tool(&self, name: &str) -> Checked<Program> {
        self.file([&format!("bin/gfxrecon-{name}"), &format!("tools/{name}/gfxrecon-{name}")])
            .map(Program::new)
    }

    /// A program under GFXReconstruct's own layer.
    pub fn capturing(&self, program: &Program, capture: &str) -> Checked<Program> {
        let manifest = self.file([
            "share/vulkan/explicit_layer.d/VkLayer_gfxreconstruct.json",
            "layer/VkLayer_gfxreconstruct.json",
        ])?;
        Ok((program.clone().with_layer("VK_LAYER_LUNARG_gfxreconstruct", &manifest))
            .env("GFXRECON_CAPTURE_FILE", capture)
            .env("GFXRECON_CAPTURE_FILE_TIMESTAMP", "false"))
    }

    /// Has `gfxrecon-info` and `gfxrecon-convert` read a capture, and returns each call's index and name.
    pub fn calls(&self, folder: &Folder, capture: &str) -> Checked<Vec<(u64, String)>> {
        assert_content(folder.run(&self.tool("info")?.args([capture])));
        let format: &[&str] = if self.is_old { &[] } else { &["--format", "jsonl"] };
        assert_content(folder.run(&self.tool("convert")?.args(format).args([
            "--output",
            "calls.json",
            capture,
        ])));
        let call = |line: &str| {
            // Version 0.9.18 prints some arguments as invalid JSON, so they are cut off.
            let (head, _) = line.split_once(r#","args":"#)?;
            let block: Value = serde_json::from_str(&[head, "}}"].concat()).ok()?;
            let function = block.get("function").or(block.get("vkFunc"))?;
            Some((block["index"].as_u64()?, function["name"].as_str()?.to_owned()))
        };
        let text = std::fs::read(folder.path("calls.json")).unwrap();
        let calls: Vec<_> = String::from_utf8_lossy(&text).lines().filter_map(call).collect();
        assert!(
            calls.iter().any(|(_, name)| name == "vkCreateInstance"),
            "{capture} has no instance"
        );
        Ok(calls)
    }

    pub fn replayer(&self, capture: &str) -> Checked<Program> {
        Ok(self.tool("replay")?.args(["--screenshot-all", "--screenshot-prefix", capture, capture]))
    }

    /// Replays a capture, and returns its frames.
    pub fn replay(&self, folder: &Folder, capture: &str) -> Checked<Vec<Pixels>> {
        assert_content(folder.run(&self.replayer(capture)?));
        Ok(Self::screenshots(folder, capture))
    }

    /// Compares our capture of a deterministic program with the one that GFXReconstruct makes.
    pub fn assert_replays_like_its_own(
        &self,
        folder: &Folder,
        program: &Program,
        frames: usize,
    ) -> Checked {
        folder.run(&self.capturing(program, "peer.gfxr")?).exits_with(0);
        let (ours, theirs) = (self.replay(folder, CAPTURE)?, self.replay(folder, "peer.gfxr")?);
        assert_eq!([ours.len(), theirs.len()], [frames; 2]);
        assert!(!ours.iter().all(Pixels::is_plain), "the frames show nothing");
        assert_eq!(
            ours.iter().zip(&theirs).position(|(ours, theirs)| ours != theirs),
            None,
            "frames differ"
        );
        Ok(())
    }

    pub fn screenshots(folder: &Folder, capture: &str) -> Vec<Pixels> {
        let read = |frame| std::fs::read(folder.path(&format!("{capture}_frame_{frame}.bmp"))).ok();
        (1..).map_while(read).map(|file| Pixels::from_bmp(&file)).collect()
    }
}

/// The tools carry on, and exit with 0, after most complaints about a file.
#[track_caller]
fn assert_content(outcome: Outcome) {
    let outcome = outcome.exits_with(0);
    let log = [&outcome.stdout[..], &outcome.stderr].concat();
    for complaint in ["] ERROR", "] FATAL", "Incomplete block", "Failed to decode", "unrecognized"]
    {
        assert!(!log.contains(complaint), "{complaint:?} from {outcome}");
    }
}
