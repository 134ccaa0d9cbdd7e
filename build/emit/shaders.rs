//! The shaders that snapshots use, for Vulkan 1.0 without any feature. They are assembled here, so
//! that building needs no shader compiler.

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Error, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, Dim, ExecutionMode, ExecutionModel,
    FunctionControl, ImageFormat, ImageOperands, MemoryModel, StorageClass, Word,
};

type Result<T = Word> = std::result::Result<T, Error>;

/// A module whose `main` is being written.
struct Shader {
    code: Builder,
    main: Word,
    uint: Word,
    float: Word,
    interface: Vec<Word>,
}

impl Shader {
    fn new() -> Result<Self> {
        let mut code = Builder::new();
        code.set_version(1, 0);
        code.capability(Capability::Shader);
        code.memory_model(AddressingModel::Logical, MemoryModel::GLSL450);
        let (void, uint, float) =
            (code.type_void(), code.type_int(32, 0), code.type_float(32, None));
        let signature = code.type_function(void, []);
        let main = code.begin_function(void, None, FunctionControl::NONE, signature)?;
        code.begin_block(None)?;
        Ok(Self { code, main, uint, float, interface: Vec::new() })
    }

    fn finish(mut self, model: ExecutionModel) -> Result<Vec<u32>> {
        self.code.ret()?;
        self.code.end_function()?;
        self.code.entry_point(model, self.main, "main", self.interface);
        Ok(self.code.module().assemble())
    }

    fn number(&mut self, value: u32) -> Word {
        self.code.constant_bit32(self.uint, value)
    }

    fn global(&mut self, ty: Word, class: StorageClass, marks: &[(Decoration, Operand)]) -> Word {
        let (pointer, block) =
            (self.code.type_pointer(None, class, ty), self.code.selected_block());
        // Outside a block, a variable belongs to the module.
        self.code.select_block(None).expect("no block is always a choice");
        let id = self.code.variable(pointer, None, class, None);
        self.code.select_block(block).expect("it was selected before");
        marks.iter().for_each(|(mark, value)| self.code.decorate(id, *mark, [value.clone()]));
        self.interface
            .extend(matches!(class, StorageClass::Input | StorageClass::Output).then_some(id));
        id
    }

    fn input(&mut self, ty: Word, name: BuiltIn) -> Result {
        let input = self.global(ty, StorageClass::Input, &[(Decoration::BuiltIn, name.into())]);
        self.code.load(ty, None, input, None, [])
    }

    fn output(&mut self, ty: Word, mark: (Decoration, Operand), value: Word) -> Result<()> {
        let output = self.global(ty, StorageClass::Output, &[mark]);
        self.code.store(output, value, None, [])
    }

    fn descriptor(&mut self, ty: Word, class: StorageClass, binding: u32) -> Word {
        let marks =
            [(Decoration::DescriptorSet, 0u32.into()), (Decoration::Binding, binding.into())];
        self.global(ty, class, &marks)
    }

    /// The address of a word inside a block.
    fn word(&mut self, block: Word, class: StorageClass, path: &[Word]) -> Result {
        let pointer = self.code.type_pointer(None, class, self.uint);
        self.code.access_chain(pointer, None, block, path.to_vec())
    }

    /// The four words of the push constants.
    fn constants(&mut self) -> Result<[Word; 4]> {
        let ty = self.code.type_struct([self.uint; 4]);
        self.code.decorate(ty, Decoration::Block, []);
        let (block, mut values) = (self.global(ty, StorageClass::PushConstant, &[]), [0; 4]);
        for (member, value) in (0..).zip(&mut values) {
            self.code.member_decorate(ty, member, Decoration::Offset, [(4 * member).into()]);
            let path = [self.number(member)];
            let address = self.word(block, StorageClass::PushConstant, &path)?;
            *value = self.code.load(self.uint, None, address, None, [])?;
        }
        Ok(values)
    }

    /// For each of a texel's four components, the one that stands for it and its address in the
    /// buffer at binding 0. That has `width` pixels in a row, and `stride` words for each.
    fn components(
        &mut self,
        access: Decoration,
        [x, y]: [Word; 2],
        [width, stride]: [Word; 2],
    ) -> Result<Vec<(Word, Word)>> {
        let words = self.code.type_runtime_array(self.uint);
        let ty = self.code.type_struct([words]);
        self.code.decorate(words, Decoration::ArrayStride, [4u32.into()]);
        self.code.decorate(ty, Decoration::BufferBlock, []);
        self.code.member_decorate(ty, 0, Decoration::Offset, [0u32.into()]);
        self.code.member_decorate(ty, 0, access, []);
        let (buffer, zero) = (self.descriptor(ty, StorageClass::Uniform, 0), self.number(0));
        let row = self.code.i_mul(self.uint, None, y, width)?;
        let pixel = self.code.i_add(self.uint, None, row, x)?;
        let first = self.code.i_mul(self.uint, None, pixel, stride)?;
        let place = |component| {
            let component = self.number(component);
            let component = self.code.u_mod(self.uint, None, component, stride)?;
            let at = self.code.i_add(self.uint, None, first, component)?;
            Ok((component, self.word(buffer, StorageClass::Uniform, &[zero, at])?))
        };
        (0..4).map(place).collect()
    }
}

/// One triangle that covers the viewport.
fn cover() -> Result<Vec<u32>> {
    let mut it = Shader::new()?;
    let (vertex, bool) = (it.input(it.uint, BuiltIn::VertexIndex)?, it.code.type_bool());
    let [low, high, zero, one] =
        [-1.0, 3.0, 0.0, 1.0f32].map(|n| it.code.constant_bit32(it.float, n.to_bits()));
    let mut high_at = |number| {
        let number = it.number(number);
        let is_it = it.code.i_equal(bool, None, vertex, number)?;
        it.code.select(it.float, None, is_it, high, low)
    };
    let (parts, vec4) = ([high_at(1)?, high_at(2)?, zero, one], it.code.type_vector(it.float, 4));
    let position = it.code.composite_construct(vec4, None, parts)?;
    it.output(vec4, (Decoration::BuiltIn, BuiltIn::Position.into()), position)?;
    it.finish(ExecutionModel::Vertex)
}

/// Copies one sample of every pixel of the image at binding 1 to the buffer.
fn fetch(is_depth: bool) -> Result<Vec<u32>> {
    let mut it = Shader::new()?;
    let [width, height, stride, sample] = it.constants()?;
    let [uvec2, uvec3] = [2, 3].map(|count| it.code.type_vector(it.uint, count));
    let invocation = it.input(uvec3, BuiltIn::GlobalInvocationId)?;
    // Invocations past an edge repeat the work of others.
    let mut wrapped = |axis, size| {
        let at = it.code.composite_extract(it.uint, None, invocation, [axis])?;
        it.code.u_mod(it.uint, None, at, size)
    };
    let (pixel, scalar) =
        ([wrapped(0, width)?, wrapped(1, height)?], if is_depth { it.float } else { it.uint });
    let ty = it.code.type_image(scalar, Dim::Dim2D, 0, 0, 1, 1, ImageFormat::Unknown, None);
    let (image, vector) =
        (it.descriptor(ty, StorageClass::UniformConstant, 1), it.code.type_vector(scalar, 4));
    let image = it.code.load(ty, None, image, None, [])?;
    let at = it.code.composite_construct(uvec2, None, pixel)?;
    let texel = it.code.image_fetch(
        vector,
        None,
        image,
        at,
        Some(ImageOperands::SAMPLE),
        [Operand::IdRef(sample)],
    )?;
    for (component, address) in it.components(Decoration::NonReadable, pixel, [width, stride])? {
        let value = it.code.vector_extract_dynamic(scalar, None, texel, component)?;
        let bits = if is_depth { it.code.bitcast(it.uint, None, value)? } else { value };
        it.code.store(address, bits, None, [])?;
    }
    it.code.execution_mode(it.main, ExecutionMode::LocalSize, [8, 8, 1]);
    it.finish(ExecutionModel::GLCompute)
}

/// Writes what [`fetch`] read, to the sample in `mask`, in the pixels whose first word has `bit`.
fn store(is_depth: bool) -> Result<Vec<u32>> {
    let mut it = Shader::new()?;
    let [width, stride, mask, bit] = it.constants()?;
    let [vec4, uvec4] = [it.float, it.uint].map(|scalar| it.code.type_vector(scalar, 4));
    let centre = it.input(vec4, BuiltIn::FragCoord)?;
    let mut whole = |axis| {
        let at = it.code.composite_extract(it.float, None, centre, [axis])?;
        it.code.convert_f_to_u(it.uint, None, at)
    };
    let pixel = [whole(0)?, whole(1)?];
    let components = it.components(Decoration::NonWritable, pixel, [width, stride])?;
    let load = |(_, address)| it.code.load(it.uint, None, address, None, []);
    let words = components.into_iter().map(load).collect::<Result<Vec<_>>>()?;

    let (bool, zero, one) = (it.code.type_bool(), it.number(0), it.number(1));
    let found = it.code.bitwise_and(it.uint, None, words[0], bit)?;
    let has_bit = it.code.i_equal(bool, None, found, bit)?;
    let (mask, array) =
        (it.code.select(it.uint, None, has_bit, mask, zero)?, it.code.type_array(it.uint, one));
    let masks = it.code.composite_construct(array, None, [mask])?;
    it.output(array, (Decoration::BuiltIn, BuiltIn::SampleMask.into()), masks)?;

    it.code.execution_mode(it.main, ExecutionMode::OriginUpperLeft, []);
    if is_depth {
        let depth = it.code.bitcast(it.float, None, words[0])?;
        it.output(it.float, (Decoration::BuiltIn, BuiltIn::FragDepth.into()), depth)?;
        it.code.execution_mode(it.main, ExecutionMode::DepthReplacing, []);
    } else {
        let color = it.code.composite_construct(uvec4, None, words)?;
        it.output(uvec4, (Decoration::Location, 0u32.into()), color)?;
    }
    it.finish(ExecutionModel::Fragment)
}

pub fn emit() -> String {
    let all = [
        ("COVER", cover()),
        ("FETCH", fetch(false)),
        ("FETCH_DEPTH", fetch(true)),
        ("STORE", store(false)),
        ("STORE_DEPTH", store(true)),
    ];
    let mut out = String::new();
    for (name, words) in all {
        line!(out, "pub const {name}: &[u32] = &{:?};", words.expect("the shader is well formed"));
    }
    out
}
