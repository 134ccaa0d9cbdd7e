use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use ash::vk;

use super::{Gpu, skip};

/// Compiles GLSL 4.60, given without its `#version` line, for a stage such as `"comp"`.
///
/// Results are kept in `spirv-cache` beside the executable. Copy that folder along with a program
/// to run it where there is no `glslangValidator`.
pub fn spirv(stage: &str, source: &str) -> Vec<u32> {
    let cache = std::env::current_exe().unwrap().with_file_name("spirv-cache");
    let cached = cache.join(format!("{:016x}.{stage}.spv", fnv1a(source)));
    if !cached.exists() {
        fs::create_dir_all(&cache).unwrap();
        // Other programs may be compiling the same shader.
        let output = tempfile::NamedTempFile::new_in(&cache).unwrap();
        compile(stage, source, output.path());
        output.persist(&cached).unwrap();
    }
    ash::util::read_spv(&mut File::open(cached).unwrap()).unwrap()
}

fn compile(stage: &str, source: &str, output: &Path) {
    let mut compiler = Command::new("glslangValidator")
        .args(["--stdin", "--target-env", "vulkan1.2", "-S", stage, "-o"])
        .arg(output)
        .args(source.contains("#pragma debug(on)").then_some("-g"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| skip(&format!("glslangValidator: {error}")));
    write!(compiler.stdin.take().unwrap(), "#version 460\n{source}").unwrap();
    let result = compiler.wait_with_output().unwrap();
    assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stdout));
}

/// Unlike the standard library's hashers, this gives the same value in every build.
fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

impl Gpu {
    pub fn shader_stage(
        &self,
        stage: vk::ShaderStageFlags,
        source: &str,
    ) -> vk::PipelineShaderStageCreateInfo<'static> {
        let suffix = match stage {
            vk::ShaderStageFlags::VERTEX => "vert",
            vk::ShaderStageFlags::FRAGMENT => "frag",
            vk::ShaderStageFlags::MESH_EXT => "mesh",
            vk::ShaderStageFlags::COMPUTE => "comp",
            vk::ShaderStageFlags::RAYGEN_KHR => "rgen",
            vk::ShaderStageFlags::MISS_KHR => "rmiss",
            vk::ShaderStageFlags::CLOSEST_HIT_KHR => "rchit",
            _ => panic!("no GLSL suffix is known for {stage:?}"),
        };
        let code = spirv(suffix, source);
        let info = vk::ShaderModuleCreateInfo::default().code(&code);
        let module = self.own(suffix, unsafe { self.create_shader_module(&info, None) });
        vk::PipelineShaderStageCreateInfo::default().stage(stage).module(module).name(c"main")
    }
}
