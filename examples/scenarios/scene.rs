//! What a scenario is given: a device, a screen, and the steps that many scenarios share.

use std::ops::Deref;
use std::path::Path;

use ash::vk::{self, DescriptorType as Type};

use crate::support::{
    Binding, Buffer, Cmd, Gpu, Graphics, Image, ImageDesc, Pipeline, Screen, Use, bytes_of, skip,
};

const SIDE: u32 = ImageDesc::COLOR.side;
pub const PIXELS: usize = (SIDE * SIDE) as usize;
/// The size of a tightly packed image of the usual size.
pub const IMAGE_BYTES: u64 = PIXELS as u64 * 4;

/// Folds any number of words into one opaque pixel for each invocation.
const DIGEST: &str = "
    layout(local_size_x = 32) in;
    layout(binding = 0) readonly buffer Input { uint words[]; };
    layout(binding = 1) writeonly buffer Output { uint pixels[]; };
    void main() {
        uint sum = 0;
        for (uint i = gl_GlobalInvocationID.x; i < words.length(); i += 1024)
            sum = sum * 31 + words[i];
        pixels[gl_GlobalInvocationID.x] = (sum ^ sum >> 24) | 0xff000000u;
    }";

fn digest(words: &[u32]) -> Vec<u32> {
    let mut sums = vec![0u32; PIXELS];
    for row in words.chunks(PIXELS) {
        for (sum, word) in sums.iter_mut().zip(row) {
            *sum = sum.wrapping_mul(31).wrapping_add(*word);
        }
    }
    sums.iter().map(|sum| (sum ^ (sum >> 24)) | 0xff00_0000).collect()
}

/// Copies the first word of binding 0 to binding 1.
pub const COPY_WORD: &str = "
    layout(binding = 0) readonly buffer Input { uint source; };
    layout(binding = 1) writeonly buffer Output { uint target; };
    void main() { target = source; }";

/// A mesh shader that covers the screen.
pub const MESH_TRIANGLE: &str = "
    #extension GL_EXT_mesh_shader : require
    layout(triangles, max_vertices = 3, max_primitives = 1) out;
    void main() {
        SetMeshOutputsEXT(3, 1);
        for (int i = 0; i < 3; i++)
            gl_MeshVerticesEXT[i].gl_Position = vec4(vec2(i & 1, i >> 1) * 4 - 1, 0, 1);
        gl_PrimitiveTriangleIndicesEXT[0] = uvec3(0, 1, 2);
    }";

/// Words that differ from those of any other seed.
pub fn pattern(seed: u32, count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| (index ^ (seed << 24)).wrapping_mul(0x9e37_79b1)).collect()
}

pub struct Scene<'a> {
    pub gpu: &'a Gpu,
    pub screen: Screen<'a>,
    /// Whether to make the scenario's mistake this time.
    pub faulty: bool,
    pixels_folder: Option<&'a Path>,
}

impl Deref for Scene<'_> {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        self.gpu
    }
}

impl<'a> Scene<'a> {
    pub fn new(gpu: &'a Gpu, pixels_folder: Option<&'a Path>) -> Self {
        Self { gpu, screen: Screen::new(gpu, SIDE), faulty: false, pixels_folder }
    }

    pub fn pick<T>(&self, wrong: T, right: T) -> T {
        if self.faulty { wrong } else { right }
    }

    pub fn require_swapchain(&self) {
        if self.screen.is_off_screen() {
            skip("there is no surface to present to");
        }
    }

    /// Checks that the GPU finds `expected` in a buffer, and presents a digest of what it found,
    /// so that a replay's screenshots prove the same of the replay.
    pub fn show(&self, buffer: Buffer, expected: &[u32]) {
        assert_eq!(buffer.word_count(), expected.len());
        self.scope(|| {
            let pipeline = self.compute("digest", DIGEST, &[Type::STORAGE_BUFFER; 2]);
            let pixels = self.host_buffer("digest pixels", IMAGE_BYTES);
            let set = self.set(pipeline, &[Binding::storage(buffer), Binding::storage(pixels)]);
            self.screen.frame(Use::COPY_DST, |cmd, back_buffer| {
                cmd.barrier(Use::ANYTHING, Use::COMPUTE_READ);
                cmd.compute(pipeline, set, SIDE);
                cmd.barrier(Use::COMPUTE_WRITE, Use::COPY_SRC);
                cmd.barrier(Use::COMPUTE_WRITE, Use::HOST_READ);
                cmd.upload(pixels, back_buffer);
            });
            let (frame, found) = (self.screen.frames(), self.read(pixels));
            assert!(found == digest(expected), "frame {frame}: the GPU found other bytes");
            if let Some(folder) = self.pixels_folder {
                std::fs::write(folder.join(format!("{frame}.bgra")), bytes_of(&found)).unwrap();
            }
        });
    }

    /// Checks that the host and the GPU both find `expected` in a mapped buffer.
    #[track_caller]
    pub fn expect(&self, buffer: Buffer, expected: &[u32]) {
        let found = self.read(buffer);
        if let Some(at) = found.iter().zip(expected).position(|(found, expected)| found != expected)
        {
            panic!("word {at} is {:#x}, not {:#x}", found[at], expected[at]);
        }
        self.show(buffer, expected);
    }

    /// A new image with contents, last used as [`Use::COPY_DST`].
    pub fn cleared(&self, cmd: Cmd, name: &'static str, desc: ImageDesc) -> Image {
        let image = self.blank(cmd, name, desc, Use::COPY_DST);
        cmd.clear(image);
        image
    }

    /// A new image with contents, ready for `usage`.
    pub fn painted(&self, cmd: Cmd, name: &'static str, desc: ImageDesc, usage: Use) -> Image {
        let image = self.cleared(cmd, name, desc);
        cmd.transition(image, Use::COPY_DST, usage);
        image
    }

    /// A new image without contents, ready for `usage`.
    pub fn blank(&self, cmd: Cmd, name: &'static str, desc: ImageDesc, usage: Use) -> Image {
        let image = self.image(name, desc);
        cmd.transition(image, Use::NOTHING, usage);
        image
    }

    /// A buffer of zeros that is ready for anything.
    pub fn zeros(&self, name: &str) -> Buffer {
        let buffer = self.buffer(name, IMAGE_BYTES);
        self.run(|cmd| {
            cmd.fill(buffer, 0);
            cmd.barrier(Use::COPY_DST, Use::ANYTHING);
        });
        buffer
    }

    /// Somewhere to put what a scenario reads.
    pub fn scratch(&self) -> Buffer {
        self.buffer("scratch", IMAGE_BYTES * 2)
    }

    /// Copies out an image that is ready for [`Use::COPY_SRC`].
    pub fn read_back(&self, cmd: Cmd, image: Image) {
        cmd.download(image, self.scratch());
    }

    /// Renders into a scratch image.
    pub fn render(&self, cmd: Cmd, draws: impl FnOnce()) {
        let target = self.blank(cmd, "scratch target", ImageDesc::COLOR, Use::COLOR);
        cmd.render(self.attachment(target), draws);
    }

    pub fn sampling_pipeline(&self) -> Pipeline {
        let fragment = "
            layout(binding = 0) uniform sampler2D picture;
            layout(location = 0) out vec4 color;
            void main() { color = texture(picture, gl_FragCoord.xy / 32); }";
        let bindings = &[Type::COMBINED_IMAGE_SAMPLER];
        self.graphics("sampling", Graphics { fragment, bindings, ..Graphics::default() })
    }

    /// A pipeline that takes its positions from a vertex buffer.
    pub fn vertex_pipeline(&self) -> Pipeline {
        let source =
            "layout(location = 0) in vec4 position; void main() { gl_Position = position; }";
        let geometry = (vk::ShaderStageFlags::VERTEX, source);
        self.graphics("vertices", Graphics { geometry, vertex_buffer: true, ..Graphics::default() })
    }

    /// Draws with a texture that is ready for [`Use::SAMPLED`].
    pub fn sample(&self, cmd: Cmd, texture: Binding) {
        let pipeline = self.sampling_pipeline();
        let set = self.set(pipeline, &[texture]);
        self.render(cmd, || cmd.draw_with(pipeline, set));
    }

    /// A [`COPY_WORD`] pipeline with its set.
    pub fn word_copier(&self, from: Buffer, to: Buffer) -> (Pipeline, vk::DescriptorSet) {
        let pipeline = self.compute("copy word", COPY_WORD, &[Type::STORAGE_BUFFER; 2]);
        (pipeline, self.set(pipeline, &[Binding::storage(from), Binding::storage(to)]))
    }

    /// Copies a word with a compute shader.
    pub fn copy_word(&self, cmd: Cmd, from: Buffer, to: Buffer) {
        let (pipeline, set) = self.word_copier(from, to);
        cmd.compute(pipeline, set, 1);
    }

    /// Fills a range with a compute shader that knows only its address.
    pub fn store_by_address(&self, cmd: Cmd, range: Buffer, word: u32) {
        let source = "
            #extension GL_EXT_buffer_reference : require
            layout(buffer_reference) writeonly buffer Words { uint words[]; };
            layout(push_constant) uniform Constants { Words target; uint word; };
            void main() { target.words[gl_WorkGroupID.x] = word; }";
        let (pipeline, address) =
            (self.compute("store by address", source, &[]), self.address(range));
        cmd.bind(pipeline);
        cmd.push(pipeline, &[address as u32, (address >> 32) as u32, word]);
        cmd.dispatch(range.word_count() as u32);
    }

    /// Renders into a new image, and checks each pixel.
    pub fn expect_drawing(
        &self,
        draw: impl FnOnce(Cmd, Image),
        pixel_at: impl Fn(u32, u32) -> u32,
    ) {
        let pixels = self.host_buffer("pixels", IMAGE_BYTES);
        self.run(|cmd| {
            let canvas = self.blank(cmd, "canvas", ImageDesc::COLOR, Use::COLOR);
            draw(cmd, canvas);
            cmd.transition(canvas, Use::COLOR, Use::COPY_SRC);
            cmd.download(canvas, pixels);
            cmd.barrier(Use::COPY_DST, Use::HOST_READ);
        });
        let expected: Vec<_> = (0..SIDE * SIDE).map(|at| pixel_at(at % SIDE, at / SIDE)).collect();
        self.expect(pixels, &expected);
    }
}
