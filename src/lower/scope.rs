//! Pipeline stages and kinds of access, with every umbrella expanded in this one place.
//!
//! [`Stages`] uses Vulkan's own bits. A [`Usage`] is one access type in one stage, so a barrier's
//! access scope is a set of usages: those whose stage and access type its masks both name.
//!
//! Two bits carry what the spec leaves to prose. Every first scope holds [`TOP`], which only an
//! all-commands second scope has: such a wait holds back everything, a later transition included.
//! Every second scope holds [`BOTTOM`], which only an all-commands first scope has: that one covers
//! everything, an earlier transition included.

use crate::schema::vk::*;

pub type Stages = u64;
/// A set of [`Usage`]s.
pub type Usages = u128;

pub const TOP: Stages = PIPELINE_STAGE_2_TOP_OF_PIPE_BIT;
pub const BOTTOM: Stages = PIPELINE_STAGE_2_BOTTOM_OF_PIPE_BIT;
pub const ALL_COMMANDS: Stages = PIPELINE_STAGE_2_ALL_COMMANDS_BIT;
pub const HOST: Stages = PIPELINE_STAGE_2_HOST_BIT;
/// The presentation engine, which only a present's semaphores hold back.
pub const PRESENT: Stages = 1 << 63;
/// A semaphore's signal, which follows its queue's earlier waits whatever their masks.
pub const SIGNAL: Stages = 1 << 62;

const INDIRECT: Stages = PIPELINE_STAGE_2_DRAW_INDIRECT_BIT;
const INDEX: Stages = PIPELINE_STAGE_2_INDEX_INPUT_BIT;
const ATTRIBUTE: Stages = PIPELINE_STAGE_2_VERTEX_ATTRIBUTE_INPUT_BIT;
const VERTEX: Stages = PIPELINE_STAGE_2_VERTEX_SHADER_BIT;
const CONTROL: Stages = PIPELINE_STAGE_2_TESSELLATION_CONTROL_SHADER_BIT;
const EVALUATION: Stages = PIPELINE_STAGE_2_TESSELLATION_EVALUATION_SHADER_BIT;
const GEOMETRY: Stages = PIPELINE_STAGE_2_GEOMETRY_SHADER_BIT;
const TASK: Stages = PIPELINE_STAGE_2_TASK_SHADER_BIT_EXT;
const MESH: Stages = PIPELINE_STAGE_2_MESH_SHADER_BIT_EXT;
const FEEDBACK: Stages = PIPELINE_STAGE_2_TRANSFORM_FEEDBACK_BIT_EXT;
const RATE: Stages = PIPELINE_STAGE_2_FRAGMENT_SHADING_RATE_ATTACHMENT_BIT_KHR;
const DENSITY: Stages = PIPELINE_STAGE_2_FRAGMENT_DENSITY_PROCESS_BIT_EXT;
const EARLY: Stages = PIPELINE_STAGE_2_EARLY_FRAGMENT_TESTS_BIT;
const FRAGMENT: Stages = PIPELINE_STAGE_2_FRAGMENT_SHADER_BIT;
const LATE: Stages = PIPELINE_STAGE_2_LATE_FRAGMENT_TESTS_BIT;
const COLOR: Stages = PIPELINE_STAGE_2_COLOR_ATTACHMENT_OUTPUT_BIT;
const CONDITION: Stages = PIPELINE_STAGE_2_CONDITIONAL_RENDERING_BIT_EXT;
const COMPUTE: Stages = PIPELINE_STAGE_2_COMPUTE_SHADER_BIT;
const RAYS: Stages = PIPELINE_STAGE_2_RAY_TRACING_SHADER_BIT_KHR;
const COPY: Stages = PIPELINE_STAGE_2_COPY_BIT;
const BLIT: Stages = PIPELINE_STAGE_2_BLIT_BIT;
const RESOLVE: Stages = PIPELINE_STAGE_2_RESOLVE_BIT;
const CLEAR: Stages = PIPELINE_STAGE_2_CLEAR_BIT;
const BUILD: Stages = PIPELINE_STAGE_2_ACCELERATION_STRUCTURE_BUILD_BIT_KHR;
const STRUCTURE_COPY: Stages = PIPELINE_STAGE_2_ACCELERATION_STRUCTURE_COPY_BIT_KHR;
const COPY_INDIRECT: Stages = PIPELINE_STAGE_2_COPY_INDIRECT_BIT_KHR;

const PRE_RASTER: Stages = VERTEX | CONTROL | EVALUATION | GEOMETRY | TASK | MESH;
const TRANSFER: Stages = COPY | BLIT | RESOLVE | CLEAR | STRUCTURE_COPY;
const FRAMEBUFFER: Stages = EARLY | FRAGMENT | LATE | COLOR;
const BEFORE_RASTER: Stages = INDIRECT | COPY_INDIRECT | INDEX | ATTRIBUTE | PRE_RASTER | FEEDBACK;
pub const GRAPHICS: Stages = BEFORE_RASTER | RATE | DENSITY | FRAMEBUFFER | CONDITION;
const DEVICE: Stages = !(HOST | PRESENT);

/// Each pipeline's stages in their logical order.
const PIPELINES: &[&[Stages]] = &[
    &[
        INDIRECT,
        COPY_INDIRECT,
        INDEX,
        ATTRIBUTE,
        VERTEX,
        CONTROL,
        EVALUATION,
        GEOMETRY,
        FEEDBACK,
        RATE,
        EARLY,
        FRAGMENT,
        LATE,
        COLOR,
    ],
    &[INDIRECT, TASK, MESH, RATE, EARLY, FRAGMENT, LATE, COLOR],
    &[DENSITY, EARLY, FRAGMENT, LATE, COLOR],
    &[INDIRECT, COPY_INDIRECT, COMPUTE],
    &[COPY_INDIRECT, TRANSFER],
    &[INDIRECT, RAYS],
];

/// One access type in one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Usage(u8);

macro_rules! usages {
    ($($name:ident: $stage:expr, $access:expr;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($name),* }
        impl Usage { $(pub const $name: Self = Self(Position::$name as u8);)* }
        const FIXED_USAGES: &[(Stages, u64)] = &[$(($stage, $access)),*];
    };
}

usages! {
    TRANSITION: 0, ACCESS_2_MEMORY_WRITE_BIT;
    PRESENT_READ: PRESENT, 0;
    HOST_READ: HOST, ACCESS_2_HOST_READ_BIT;
    HOST_WRITE: HOST, ACCESS_2_HOST_WRITE_BIT;
    INDIRECT_READ: INDIRECT, ACCESS_2_INDIRECT_COMMAND_READ_BIT;
    INDEX_READ: INDEX, ACCESS_2_INDEX_READ_BIT;
    VERTEX_READ: ATTRIBUTE, ACCESS_2_VERTEX_ATTRIBUTE_READ_BIT;
    INPUT_ATTACHMENT_READ: FRAGMENT, ACCESS_2_INPUT_ATTACHMENT_READ_BIT;
    COLOR_READ: COLOR, ACCESS_2_COLOR_ATTACHMENT_READ_BIT;
    COLOR_WRITE: COLOR, ACCESS_2_COLOR_ATTACHMENT_WRITE_BIT;
    DEPTH_READ: EARLY, ACCESS_2_DEPTH_STENCIL_ATTACHMENT_READ_BIT;
    DEPTH_EARLY_WRITE: EARLY, ACCESS_2_DEPTH_STENCIL_ATTACHMENT_WRITE_BIT;
    DEPTH_LATE_WRITE: LATE, ACCESS_2_DEPTH_STENCIL_ATTACHMENT_WRITE_BIT;
    RATE_READ: RATE, ACCESS_2_FRAGMENT_SHADING_RATE_ATTACHMENT_READ_BIT_KHR;
    CONDITION_READ: CONDITION, ACCESS_2_CONDITIONAL_RENDERING_READ_BIT_EXT;
    FEEDBACK_WRITE: FEEDBACK, ACCESS_2_TRANSFORM_FEEDBACK_WRITE_BIT_EXT;
    COUNTER_READ: FEEDBACK, ACCESS_2_TRANSFORM_FEEDBACK_COUNTER_READ_BIT_EXT;
    COUNTER_WRITE: FEEDBACK, ACCESS_2_TRANSFORM_FEEDBACK_COUNTER_WRITE_BIT_EXT;
    COUNTER_DRAW_READ: INDIRECT, ACCESS_2_TRANSFORM_FEEDBACK_COUNTER_READ_BIT_EXT;
    COPY_READ: COPY, ACCESS_2_TRANSFER_READ_BIT;
    COPY_WRITE: COPY, ACCESS_2_TRANSFER_WRITE_BIT;
    BLIT_READ: BLIT, ACCESS_2_TRANSFER_READ_BIT;
    BLIT_WRITE: BLIT, ACCESS_2_TRANSFER_WRITE_BIT;
    RESOLVE_READ: RESOLVE, ACCESS_2_TRANSFER_READ_BIT;
    RESOLVE_WRITE: RESOLVE, ACCESS_2_TRANSFER_WRITE_BIT;
    CLEAR_WRITE: CLEAR, ACCESS_2_TRANSFER_WRITE_BIT;
    FILL_WRITE: CLEAR | COPY, ACCESS_2_TRANSFER_WRITE_BIT;
    BUILD_INPUT_READ: BUILD, ACCESS_2_SHADER_READ_BIT;
    BUILD_INDIRECT_READ: BUILD, ACCESS_2_INDIRECT_COMMAND_READ_BIT;
    BUILD_READ: BUILD, ACCESS_2_ACCELERATION_STRUCTURE_READ_BIT_KHR;
    BUILD_WRITE: BUILD, ACCESS_2_ACCELERATION_STRUCTURE_WRITE_BIT_KHR;
    STRUCTURE_COPY_READ: BUILD | STRUCTURE_COPY, ACCESS_2_ACCELERATION_STRUCTURE_READ_BIT_KHR;
    STRUCTURE_COPY_WRITE: BUILD | STRUCTURE_COPY, ACCESS_2_ACCELERATION_STRUCTURE_WRITE_BIT_KHR;
    SERIALIZED_READ: BUILD | STRUCTURE_COPY, ACCESS_2_TRANSFER_READ_BIT;
    SERIALIZED_WRITE: BUILD | STRUCTURE_COPY, ACCESS_2_TRANSFER_WRITE_BIT;
    BINDING_TABLE_READ: RAYS, ACCESS_2_SHADER_BINDING_TABLE_READ_BIT_KHR;
}

/// What a shader does through a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShaderAccess {
    Uniform,
    Sampled,
    StorageRead,
    StorageWrite,
    Structure,
}

const SHADER_ACCESSES: [u64; 5] = [
    ACCESS_2_UNIFORM_READ_BIT,
    ACCESS_2_SHADER_SAMPLED_READ_BIT,
    ACCESS_2_SHADER_STORAGE_READ_BIT,
    ACCESS_2_SHADER_STORAGE_WRITE_BIT,
    ACCESS_2_ACCELERATION_STRUCTURE_READ_BIT_KHR,
];
/// In the order of `VkShaderStageFlagBits`.
const SHADER_STAGES: [Stages; 9] =
    [VERTEX, CONTROL, EVALUATION, GEOMETRY, FRAGMENT, COMPUTE, TASK, MESH, RAYS];
const USAGE_COUNT: usize = FIXED_USAGES.len() + SHADER_STAGES.len() * SHADER_ACCESSES.len();

const WRITES: u64 = ACCESS_2_MEMORY_WRITE_BIT
    | ACCESS_2_HOST_WRITE_BIT
    | ACCESS_2_SHADER_STORAGE_WRITE_BIT
    | ACCESS_2_COLOR_ATTACHMENT_WRITE_BIT
    | ACCESS_2_DEPTH_STENCIL_ATTACHMENT_WRITE_BIT
    | ACCESS_2_TRANSFER_WRITE_BIT
    | ACCESS_2_TRANSFORM_FEEDBACK_WRITE_BIT_EXT
    | ACCESS_2_TRANSFORM_FEEDBACK_COUNTER_WRITE_BIT_EXT
    | ACCESS_2_ACCELERATION_STRUCTURE_WRITE_BIT_KHR;

/// Builds an array in a constant, where iterators are not allowed.
macro_rules! table {
    ($index:ident in $length:expr => $value:expr) => {{
        let mut table = [{
            let $index = 0usize;
            $value
        }; $length];
        let mut $index = 0;
        while $index < $length {
            table[$index] = $value;
            $index += 1;
        }
        table
    }};
}

const USAGES: [(Stages, u64); USAGE_COUNT] = table!(position in USAGE_COUNT => {
    match position.checked_sub(FIXED_USAGES.len()) {
        None => FIXED_USAGES[position],
        Some(at) => (SHADER_STAGES[at / SHADER_ACCESSES.len()], SHADER_ACCESSES[at % SHADER_ACCESSES.len()]),
    }
});

const fn members_of_stage(bit: Stages) -> Stages {
    match bit {
        PIPELINE_STAGE_2_VERTEX_INPUT_BIT => INDEX | ATTRIBUTE,
        PIPELINE_STAGE_2_PRE_RASTERIZATION_SHADERS_BIT => PRE_RASTER,
        PIPELINE_STAGE_2_ALL_TRANSFER_BIT => TRANSFER,
        PIPELINE_STAGE_2_ALL_GRAPHICS_BIT => GRAPHICS,
        ALL_COMMANDS => DEVICE,
        _ => bit,
    }
}

const fn members_of_access(bit: u64) -> u64 {
    match bit {
        ACCESS_2_MEMORY_READ_BIT => !WRITES,
        ACCESS_2_MEMORY_WRITE_BIT => WRITES,
        ACCESS_2_SHADER_WRITE_BIT => ACCESS_2_SHADER_STORAGE_WRITE_BIT,
        ACCESS_2_SHADER_READ_BIT => {
            bit | ACCESS_2_SHADER_SAMPLED_READ_BIT
                | ACCESS_2_SHADER_STORAGE_READ_BIT
                | ACCESS_2_SHADER_BINDING_TABLE_READ_BIT_KHR
        }
        ACCESS_2_COLOR_ATTACHMENT_READ_NONCOHERENT_BIT_EXT => ACCESS_2_COLOR_ATTACHMENT_READ_BIT,
        _ => bit,
    }
}

/// The stages of `bit` with those that are logically later, or else earlier.
const fn extended(bit: Stages, later: bool) -> Stages {
    if bit == if later { TOP } else { BOTTOM } {
        return DEVICE;
    }
    let own = members_of_stage(bit);
    let (mut stages, mut pipeline) = (own, 0);
    while pipeline < PIPELINES.len() {
        let order = PIPELINES[pipeline];
        let (mut has_begun, mut step) = (false, 0);
        while step < order.len() {
            let stage = order[if later { step } else { order.len() - 1 - step }];
            if has_begun {
                stages |= stage;
            }
            has_begun |= stage & own != 0;
            step += 1;
        }
        pipeline += 1;
    }
    stages
}

const fn usages_matching(stages: Stages, accesses: u64) -> Usages {
    let (mut usages, mut position) = (0, 0);
    while position < USAGE_COUNT {
        if USAGES[position].0 & stages != 0 && USAGES[position].1 & accesses != 0 {
            usages |= 1 << position;
        }
        position += 1;
    }
    usages
}

static WITH_EARLIER: [Stages; 64] = table!(bit in 64 => extended(1 << bit, false));
static WITH_LATER: [Stages; 64] = table!(bit in 64 => extended(1 << bit, true));
static OF_STAGE: [Usages; 64] =
    table!(bit in 64 => usages_matching(members_of_stage(1 << bit), !0));
static OF_ACCESS: [Usages; 64] =
    table!(bit in 64 => usages_matching(!0, members_of_access(1 << bit)));

/// The union of the table's rows for the bits of `mask`.
#[inline]
fn union<T: Copy + Default + std::ops::BitOrAssign>(table: &[T; 64], mut mask: u64) -> T {
    let mut all = T::default();
    while mask != 0 {
        all |= table[mask.trailing_zeros() as usize];
        mask &= mask - 1;
    }
    all
}

/// The first synchronisation scope of a stage mask.
#[inline]
pub fn first_scope(mask: Stages) -> Stages {
    union(&WITH_EARLIER, mask) | TOP
}

/// The second synchronisation scope of a stage mask.
#[inline]
pub fn second_scope(mask: Stages) -> Stages {
    union(&WITH_LATER, mask) | BOTTOM
}

/// The access scope of a pair of masks.
#[inline]
pub fn access_scope(stages: Stages, accesses: u64) -> Usages {
    if accesses == 0 { 0 } else { union(&OF_STAGE, stages) & union(&OF_ACCESS, accesses) }
}

/// The umbrellas that stand for stages which only the second spelling can name.
pub fn first_spelling_of_stages(mask: Stages) -> Stages {
    let umbrellas = [PIPELINE_STAGE_2_VERTEX_INPUT_BIT, PIPELINE_STAGE_2_ALL_TRANSFER_BIT];
    folded(mask, umbrellas.map(|bit| (bit, members_of_stage(bit))))
}

pub fn first_spelling_of_access(mask: u64) -> u64 {
    folded(
        mask,
        [ACCESS_2_SHADER_READ_BIT, ACCESS_2_SHADER_WRITE_BIT]
            .map(|bit| (bit, members_of_access(bit))),
    )
}

fn folded(mask: u64, umbrellas: [(u64, u64); 2]) -> u64 {
    umbrellas.into_iter().fold(
        mask,
        |mask, (bit, members)| if mask & members == 0 { mask } else { mask & !members | bit },
    )
}

impl Usage {
    /// `stage` is one `VkShaderStageFlagBits`.
    #[inline]
    pub fn shader(stage: u32, access: ShaderAccess) -> Self {
        let stage = (stage.trailing_zeros() as usize).min(SHADER_STAGES.len() - 1);
        Self((FIXED_USAGES.len() + stage * SHADER_ACCESSES.len() + access as usize) as u8)
    }

    /// One stage, or two where the spec lets a barrier name either; none for a transition.
    #[inline]
    pub fn stages(self) -> Stages {
        USAGES[usize::from(self.0)].0
    }

    /// Its `VkAccessFlagBits2`.
    #[inline]
    pub fn access(self) -> u64 {
        USAGES[usize::from(self.0)].1
    }

    #[inline]
    pub fn is_write(self) -> bool {
        self.access() & WRITES != 0
    }

    #[inline]
    pub fn is_shader(self) -> bool {
        usize::from(self.0) >= FIXED_USAGES.len()
    }

    #[inline]
    pub fn is_in(self, usages: Usages) -> bool {
        usages >> self.0 & 1 != 0
    }
}

/// A barrier's masks as the application gave them, in the 64-bit spelling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Masks {
    pub src_stages: Stages,
    pub src_access: u64,
    pub dst_stages: Stages,
    pub dst_access: u64,
}

impl Masks {
    pub const EVERYTHING: Self = Self {
        src_stages: ALL_COMMANDS,
        src_access: ACCESS_2_MEMORY_WRITE_BIT,
        dst_stages: ALL_COMMANDS,
        dst_access: ACCESS_2_MEMORY_READ_BIT | ACCESS_2_MEMORY_WRITE_BIT,
    };
}

/// A barrier's four scopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dependency {
    pub after: Stages,
    pub before: Stages,
    /// The writes that it makes available.
    pub flushes: Usages,
    /// What it makes available writes visible to.
    pub reveals: Usages,
}

impl Dependency {
    #[inline]
    pub fn new(masks: &Masks) -> Self {
        Self {
            after: first_scope(masks.src_stages),
            before: second_scope(masks.dst_stages),
            flushes: access_scope(masks.src_stages, masks.src_access),
            reveals: access_scope(masks.dst_stages, masks.dst_access),
        }
    }

    /// Its execution dependency alone.
    #[inline]
    pub fn execution(self) -> Self {
        Self { flushes: 0, reveals: 0, ..self }
    }

    pub fn add_first_scopes(&mut self, other: &Self) {
        self.after |= other.after;
        self.flushes |= other.flushes;
    }

    pub fn add_second_scopes(&mut self, other: &Self) {
        self.before |= other.before;
        self.reveals |= other.reveals;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn execution_scopes_follow_logical_order() {
        assert_ne!(first_scope(FRAGMENT) & VERTEX, 0);
        assert_eq!(first_scope(FRAGMENT) & (COLOR | COMPUTE | BOTTOM), 0);
        assert_ne!(second_scope(INDIRECT) & COMPUTE, 0);
        assert_eq!(second_scope(COPY) & (BLIT | TOP), 0);
        assert_eq!(first_scope(TOP), first_scope(0));
        assert_eq!(second_scope(TOP), second_scope(ALL_COMMANDS));
        assert_eq!(second_scope(ALL_COMMANDS) & (HOST | PRESENT), 0);
    }

    #[test]
    fn access_scopes_hold_only_the_named_stages() {
        let sampled = |stage| Usage::shader(stage, ShaderAccess::Sampled);
        let scope = access_scope(VERTEX, ACCESS_2_SHADER_READ_BIT);
        assert!(sampled(SHADER_STAGE_VERTEX_BIT).is_in(scope));
        assert!(!sampled(SHADER_STAGE_FRAGMENT_BIT).is_in(scope));
        assert!(!Usage::shader(SHADER_STAGE_VERTEX_BIT, ShaderAccess::Uniform).is_in(scope));
        assert!(!Usage::COPY_WRITE.is_in(access_scope(BOTTOM, ACCESS_2_MEMORY_WRITE_BIT)));
        assert!(Usage::COPY_WRITE.is_in(access_scope(ALL_COMMANDS, ACCESS_2_MEMORY_WRITE_BIT)));
    }
}
