//! The shaders that snapshots use, for Vulkan 1.0 without any feature. They are kept compiled, so that
//! building needs no shader compiler. After an edit, run `cargo test --lib shaders -- --ignored`.

pub struct Shader(&'static [u8]);

pub const COVER: Shader = Shader(include_bytes!("cover.spv"));
pub const FETCH: Shader = Shader(include_bytes!("fetch.spv"));
pub const FETCH_DEPTH: Shader = Shader(include_bytes!("fetch_depth.spv"));
pub const STORE: Shader = Shader(include_bytes!("store.spv"));
pub const STORE_DEPTH: Shader = Shader(include_bytes!("store_depth.spv"));

impl Shader {
    pub fn words(&self) -> Vec<u32> {
        self.0.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    }
}

#[test]
#[ignore = "rewrites the compiled shaders"]
fn compile() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/trim/shaders");
    for arguments in [
        "cover.vert -o cover.spv",
        "fetch.comp -o fetch.spv",
        "fetch.comp -o fetch_depth.spv -DDEPTH",
        "store.frag -o store.spv",
        "store.frag -o store_depth.spv -DDEPTH",
    ] {
        let mut compiler = std::process::Command::new("glslangValidator");
        compiler.current_dir(folder).args(["-V", "-g0"]).args(arguments.split(' '));
        assert!(compiler.status().unwrap().success(), "{arguments}");
    }
}
