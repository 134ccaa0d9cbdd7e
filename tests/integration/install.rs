//! `install` and `uninstall`, in a home folder of the test's own.

use crate::harness::{
    Folder, Outcome, Program, assert_contains, attempt, eventually, example, vkwitness,
};
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

pub const LAYER: &str = "VK_LAYER_VKWITNESS_capture";
pub const MANIFEST: &str = "dätä 1/vulkan/implicit_layer.d/VkLayer_vkwitness_capture.json";
pub const LIBRARY: &str = "dätä 1/vkwitness/libvkwitness.so";

/// A user's home, which is the working directory too.
pub struct Home(pub Folder);

impl Home {
    pub fn installed() -> Self {
        let home = Self(Folder::new());
        home.run(vkwitness(&["install"])).exits_with(0);
        home
    }

    fn adopt(&self, program: Program) -> Program {
        let program =
            program.env("HOME", self.0.path("")).env("XDG_CONFIG_HOME", self.0.path("config"));
        program.env("XDG_DATA_HOME", self.0.path("dätä 1"))
    }

    pub fn run(&self, program: Program) -> Outcome {
        self.0.run(&self.adopt(program))
    }

    /// Writes a file under the folder where the loader and vkconfig keep theirs.
    pub fn write_vulkan(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path("dätä 1/vulkan").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// The captures that a Vulkan program leaves with these variables set. They are removed.
    pub fn captures(&self, variables: &[(&str, &str)]) -> Vec<String> {
        let program = vkwitness(&["doctor", "--probe"]);
        let program = variables.iter().fold(program, |program, it| program.env(it.0, it.1));
        assert_contains(&self.run(program).stdout, r#""failure":null"#);
        let captures = self.0.files(".gfxr");
        captures.iter().for_each(|name| std::fs::remove_file(self.0.path(name)).unwrap());
        captures
    }

    fn all_files(&self) -> Vec<String> {
        let listing = self.run(Program::new("find").args(["-type", "f", "-printf", "%P\n"])).stdout;
        let mut files: Vec<_> = listing.lines().map(String::from).collect();
        files.sort();
        files
    }
}

#[test]
fn the_layer_loads_only_when_installed_and_asked_for() {
    attempt(|| {
        let home = Home::installed();
        assert_eq!(home.captures(&[]).len(), 0);
        assert_eq!(home.captures(&[("VKWITNESS", "1")]).len(), 1);
        assert_eq!(home.captures(&[("VK_INSTANCE_LAYERS", LAYER)]).len(), 1);
        home.run(vkwitness(&["uninstall"])).exits_with(0);
        assert_eq!(home.captures(&[("VKWITNESS", "1")]).len(), 0);
        Ok(())
    });
}

#[test]
fn nothing_else_is_touched() {
    let home = Home(Folder::new());
    home.write_vulkan("implicit_layer.d/other.json", "{}");
    let other = "dätä 1/vulkan/implicit_layer.d/other.json";
    home.run(vkwitness(&["install"])).exits_with(0);
    let explicit = MANIFEST.replace("implicit", "explicit");
    assert_eq!(home.all_files(), [LIBRARY, &explicit, MANIFEST, other]);
    home.run(vkwitness(&["uninstall"])).exits_with(0);
    assert_eq!(home.all_files(), [other]);
    let again = home.run(vkwitness(&["uninstall"])).exits_with(0);
    assert_contains(&again.stderr, "nothing is installed");
}

#[test]
fn a_running_program_outlives_an_upgrade_and_an_uninstall() {
    attempt(|| {
        let home = Home::installed();
        let (demo, capture) = (example("shadow_cascades").args(["--fixed"]), "held.gfxr");
        let held = demo.env("VKWITNESS", "1").env("VKWITNESS_CAPTURE_FILE", capture);
        let held = held.env("VKWITNESS_CAPTURE_FILE_TIMESTAMP", "false");
        home.run(Program::new("mkfifo").args(["vk_layer_settings.txt"])).exits_with(0);
        let running = home.0.start(&home.adopt(held), Stdio::null());
        // The layer is loaded by the time that it opens its settings, and waits until they end.
        let mut pipe = None;
        assert!(eventually(|| {
            let mut options = std::fs::File::options();
            std::os::unix::fs::OpenOptionsExt::custom_flags(options.write(true), libc::O_NONBLOCK);
            pipe = options.open(home.0.path("vk_layer_settings.txt")).ok();
            pipe.is_some()
        }));
        let inode = || home.0.path(LIBRARY).metadata().unwrap().ino();
        let loaded = inode();
        home.run(vkwitness(&["install"])).exits_with(0);
        assert_ne!(inode(), loaded);
        home.run(vkwitness(&["uninstall"])).exits_with(0);
        std::fs::remove_file(home.0.path("vk_layer_settings.txt")).unwrap();
        drop(pipe);
        running.finish().unless_skipped()?.exits_with(0);
        let calls = home.run(vkwitness(&["calls", capture, "--name", "vkDestroyInstance"]));
        assert_contains(&calls.exits_with(0).stdout, "vkDestroyInstance");
        Ok(())
    });
}

#[test]
fn a_packaged_copy_works_wherever_it_is_moved() {
    attempt(|| {
        let home = Home(Folder::new());
        home.run(vkwitness(&["install", "--into", "share"])).exits_with(0);
        std::fs::rename(home.0.path("share"), home.0.path("moved")).unwrap();
        let moved = home.0.path("moved");
        let variables = [("VKWITNESS", "1"), ("XDG_DATA_DIRS", moved.to_str().unwrap())];
        assert_eq!(home.captures(&variables).len(), 1);
        Ok(())
    });
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let home = Home(Folder::new());
    home.0.write("dätä 1", "a file");
    assert_contains(&home.run(vkwitness(&["install"])).exits_with(2).stderr, LIBRARY);
}
