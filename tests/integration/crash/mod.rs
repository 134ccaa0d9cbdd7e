//! Real hangs, losses and faults on lavapipe, and what their dumps say.

mod agent;
mod application;
mod correct;
mod diagnosis;
mod extensions;
mod reading;

use serde_json::Value;

use crate::harness::{Checked, Folder, Program, example, installed, vkwitness};

const DUMP: &str = "capture.vkdump";
/// How the failing programs end, unless a signal kills them.
const GAVE_UP: i32 = 3;

/// A program whose wait for its last frame loses the device.
fn losing(name: &str) -> Program {
    example("crashes").args([name]).env("MESA_VK_MAX_TIMEOUT", "2000").env("LP_NUM_THREADS", "1")
}

/// A program that waits until there is a dump.
fn hanging(name: &str) -> Program {
    example("crashes").args([name, DUMP]).env("LP_NUM_THREADS", "1")
}

/// A run that left one dump.
struct Dumped {
    folder: Folder,
    /// What `run` said.
    stderr: String,
    /// Every view.
    json: Value,
}

impl Dumped {
    #[track_caller]
    fn by(folder: Folder, options: &[&str], program: &Program, status: i32) -> Checked<Self> {
        installed("glslangValidator")?;
        let outcome = folder.run(&program.witnessed(options)).exits_with(status);
        assert_eq!(folder.files(".vkdump"), [DUMP], "{outcome}");
        let json = views(&folder, DUMP, &[]);
        Ok(Self { folder, stderr: outcome.stderr, json })
    }

    fn cause(&self) -> &Value {
        &self.json["summary"]["cause"]
    }

    /// The kind, labels, call and object's name of the cause.
    #[track_caller]
    fn assert_blames(&self, kind: &str, labels: &str, call: &str, object: &str) {
        let (cause, action) = (self.cause(), &self.cause()["action"]);
        let path = Vec::from_iter(items(&action["labels"]).map(text)).join("/");
        let found =
            [text(&cause["kind"]), &path, text(&action["call"]), text(&cause["object"]["name"])];
        assert_eq!(found, [kind, labels, call, object], "{cause:#}");
    }

    fn text(&self, arguments: &[&str]) -> String {
        self.folder.run(&vkwitness(&["crash", DUMP]).args(arguments)).exits_with(0).stdout
    }

    /// The status of the first event whose name starts with `name`.
    #[track_caller]
    fn status_of(&self, name: &str) -> String {
        fn find<'a>(events: &'a Value, name: &str) -> Option<&'a Value> {
            items(events).find_map(|event| match text(&event["name"]).starts_with(name) {
                true => Some(event),
                false => find(&event["children"], name),
            })
        }
        let events = &views(&self.folder, DUMP, &["--view", "events", "--whole"])["events"];
        let last_submit =
            Value::Array(Vec::from_iter(items(&events[0]["children"]).last().cloned()));
        text(&find(&last_submit, name).unwrap_or_else(|| panic!("no {name} in {events:#}"))["status"]).into()
    }
}

fn views(folder: &Folder, dump: &str, arguments: &[&str]) -> Value {
    let outcome = folder.run(&vkwitness(&["crash", dump, "--format", "json"]).args(arguments));
    serde_json::from_str(&outcome.exits_with(0).stdout).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The call was made on a line that the program marks.
#[track_caller]
fn assert_guilty(site: &Value) {
    let (file, line) =
        (text(&site["source"]["file"]), site["source"]["line"].as_u64().unwrap_or(1));
    let source = std::fs::read_to_string(file).unwrap_or_default();
    let found = source.lines().nth(line as usize - 1).unwrap_or_default();
    assert!(found.ends_with("// guilty"), "{site:#}");
}
