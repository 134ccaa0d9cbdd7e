//! SPIR-V through the auditor's analysis. The listings get theirs inside dumps.

use super::{fuzz, mutate};
use crate::harness::{Folder, Program, attempt, installed};
use ash::vk::ShaderStageFlags;
use vkwitness::spirv::Module;

const SOURCE: &str = "#version 460
#extension GL_EXT_buffer_reference : require
struct Item { mat4 transform; vec3 points[3]; uint count; };
layout(buffer_reference) buffer Far { uint words[]; };
layout(binding = 0) buffer Items { uint total; Item items[]; } sets[4];
layout(binding = 1) uniform Choice { uint index; Far far; };
layout(binding = 2, r32ui) uniform uimage2D counts;
layout(binding = 3) uniform sampler2D textures[2];
float fetch(sampler2D source) { return textureLod(source, vec2(0), 0).x; }
void add(inout uint sum, uint step) { sum += sets[index].items[step].count; }
void main() {
    uint sum = sets[1].total;
    for (uint step = 0; step < index; step++) add(sum, step);
    sets[2].items[3].transform[1].y = fetch(textures[1]) + sets[0].items.length();
    far.words[sum] = imageAtomicAdd(counts, ivec2(0), atomicAdd(sets[3].total, 1));
}";

#[test]
fn the_analysis() {
    attempt(|| {
        let (folder, compiler) = (Folder::new(), Program::new(installed("glslangValidator")?));
        folder.write("a.comp", SOURCE);
        let seeds = [["vulkan1.1", "-g0"], ["vulkan1.3", "-gVS"]].map(|[target, flag]| {
            folder
                .run(&compiler.clone().args([flag, "--target-env", target, "a.comp"]))
                .exits_with(0);
            std::fs::read(folder.path("comp.spv")).unwrap()
        });
        fuzz(
            &folder,
            ("input.spv", 1500),
            |rng| {
                let mut code = rng.choice(&seeds).unwrap().clone();
                (0..rng.usize(1..8)).for_each(|_| mutate::word(&mut code, rng));
                code
            },
            |path| {
                let module = Module::analyse(&std::fs::read(path).unwrap());
                module.entry_point(b"main", ShaderStageFlags::COMPUTE.as_raw()).is_some()
            },
        );
        Ok(())
    });
}
