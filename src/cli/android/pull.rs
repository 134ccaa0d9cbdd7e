//! Brings an app's recordings to this machine, under the names that `run` would give them.

use super::adb::Adb;
use crate::capture::receipt::Receipt;
use crate::capture::{self, output as files};
use crate::cli::output;
use anyhow::{Context, ensure};
use std::fs;
use std::path::{Component, Path, PathBuf};

/// What the files are called on the device.
pub const STEM: &str = "capture";
const FINDINGS: &str = ".findings.jsonl";

/// Moves everything out of `folder`, which is in the app's data folder. The first recording becomes
/// `capture`, and later ones get numbers.
pub fn pull(
    adb: &Adb,
    package: &str,
    folder: &str,
    capture: &Path,
) -> anyhow::Result<Vec<Receipt>> {
    let staging = tempfile::tempdir_in(capture.parent().unwrap_or(capture))?;
    let list = ["run-as", package, "find", folder, "-type", "f", "-exec", "stat", "-c", "%s %n"];
    for line in adb.shell(&[&list[..], &["{}", "+"]].concat())?.lines() {
        let (size, remote) = line.split_once(' ').context("the list of files is garbled")?;
        // The app can write there too, so its names get no say in where we write.
        let name = Path::new(remote).strip_prefix(folder).ok();
        let name = name.filter(|it| it.components().all(|it| matches!(it, Component::Normal(_))));
        let local = staging.path().join(name.with_context(|| format!("odd file name {remote}"))?);
        fs::create_dir_all(local.parent().unwrap_or(&local))?;
        adb.save(&["run-as", package, "cat", remote], files::create_private(&local)?)?;
        ensure!(local.metadata()?.len().to_string() == size, "only a part of {remote} arrived");
    }
    let receipts = rename(staging.path(), capture)?;
    adb.shell(&["run-as", package, "rm", "-r", folder])?;
    Ok(receipts)
}

/// `X_frame_4.gfxr` or `X.vkdump` for `X.gfxr`.
fn sibling(capture: &Path, ending: &str) -> PathBuf {
    let mut name = capture.with_extension("").into_os_string();
    name.push(ending);
    name.into()
}

fn rename(staging: &Path, capture: &Path) -> anyhow::Result<Vec<Receipt>> {
    let entries = fs::read_dir(staging)?.flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    let stem = |name: &String| name.strip_suffix(FINDINGS).map(String::from);
    let mut stems: Vec<_> = names.iter().filter_map(stem).collect();
    // They differ by their timestamps, then by their numbers.
    stems.sort();
    names.sort();
    let mut receipts = Vec::new();
    for stem in &stems {
        let target = if receipts.is_empty() { capture.into() } else { files::first_free(capture) };
        capture::discard_spool(&target);
        let mut receipt = Receipt::default();
        // The second recording of one second has the first one's name, with a number added.
        let is_part =
            |name: &mut String| stems.iter().rfind(|it| name.starts_with(*it)) == Some(stem);
        for name in names.extract_if(.., is_part) {
            let rest = &name[stem.len()..];
            let path: PathBuf = match rest {
                FINDINGS => receipt.findings.insert(files::findings_path(&target)).clone(),
                ".gfxr" => receipt.capture.insert(target.clone()).clone(),
                ".gfxr.spool" => target.with_added_extension("spool"),
                _ => sibling(&target, rest),
            };
            fs::rename(staging.join(&name), &path).with_context(|| path.display().to_string())?;
            if rest != ".gfxr" && rest.ends_with(".gfxr") {
                receipt.later_captures.push(path);
            }
        }
        receipts.push(receipt);
    }
    // What is left are crash dumps, which have no timestamp.
    for name in names {
        let path = sibling(capture, name.strip_prefix(STEM).unwrap_or(&name));
        fs::rename(staging.join(&name), &path).with_context(|| path.display().to_string())?;
        output::note(format_args!("wrote {}", path.display()));
    }
    Ok(receipts)
}
