use ash::vk;

use super::{Gpu, Place};

pub const COLOR_FORMAT: vk::Format = vk::Format::B8G8R8A8_UNORM;
pub const DEPTH_FORMAT: vk::Format = vk::Format::D32_SFLOAT;

/// A square two-dimensional image.
#[derive(Clone, Copy)]
pub struct ImageDesc {
    pub format: vk::Format,
    pub side: u32,
    pub mips: u32,
    pub layers: u32,
    pub samples: vk::SampleCountFlags,
    pub tiling: vk::ImageTiling,
    pub usage: vk::ImageUsageFlags,
    pub initial_layout: vk::ImageLayout,
}

impl ImageDesc {
    pub const TRANSFERS: vk::ImageUsageFlags =
        usage([vk::ImageUsageFlags::TRANSFER_SRC, vk::ImageUsageFlags::TRANSFER_DST]);
    pub const COLOR: Self = Self {
        format: COLOR_FORMAT,
        side: 32,
        mips: 1,
        layers: 1,
        samples: vk::SampleCountFlags::TYPE_1,
        tiling: vk::ImageTiling::OPTIMAL,
        usage: usage([
            Self::TRANSFERS,
            vk::ImageUsageFlags::SAMPLED,
            vk::ImageUsageFlags::COLOR_ATTACHMENT,
            vk::ImageUsageFlags::INPUT_ATTACHMENT,
        ]),
        initial_layout: vk::ImageLayout::UNDEFINED,
    };
    pub const MULTISAMPLED: Self = Self { samples: vk::SampleCountFlags::TYPE_4, ..Self::COLOR };
    pub const STORAGE: Self = Self {
        format: vk::Format::R32_UINT,
        usage: usage([Self::TRANSFERS, vk::ImageUsageFlags::STORAGE]),
        ..Self::COLOR
    };
    pub const DEPTH: Self = Self {
        format: DEPTH_FORMAT,
        usage: usage([
            Self::TRANSFERS,
            vk::ImageUsageFlags::SAMPLED,
            vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT,
        ]),
        ..Self::COLOR
    };
    pub const DEPTH_STENCIL: Self = Self { format: vk::Format::D32_SFLOAT_S8_UINT, ..Self::DEPTH };

    pub const fn layers(self, layers: u32) -> Self {
        Self { layers, ..self }
    }

    pub const fn mips(self, mips: u32) -> Self {
        Self { mips, ..self }
    }

    pub fn create_info(&self) -> vk::ImageCreateInfo<'static> {
        vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(self.format)
            .extent(vk::Extent3D { width: self.side, height: self.side, depth: 1 })
            .mip_levels(self.mips)
            .array_layers(self.layers)
            .samples(self.samples)
            .tiling(self.tiling)
            .usage(self.usage)
            .initial_layout(self.initial_layout)
    }

    /// Wraps an image that was made as described.
    pub fn describe(self, name: &'static str, handle: vk::Image) -> Image {
        let aspect_mask = match self.format {
            DEPTH_FORMAT => vk::ImageAspectFlags::DEPTH,
            vk::Format::D32_SFLOAT_S8_UINT => {
                vk::ImageAspectFlags::DEPTH | vk::ImageAspectFlags::STENCIL
            }
            _ => vk::ImageAspectFlags::COLOR,
        };
        let range = vk::ImageSubresourceRange::default()
            .aspect_mask(aspect_mask)
            .level_count(self.mips)
            .layer_count(self.layers);
        Image { name, handle, memory: vk::DeviceMemory::null(), desc: self, range }
    }
}

const fn usage<const N: usize>(flags: [vk::ImageUsageFlags; N]) -> vk::ImageUsageFlags {
    let (mut all, mut index) = (0, 0);
    while index < N {
        all |= flags[index].as_raw();
        index += 1;
    }
    vk::ImageUsageFlags::from_raw(all)
}

/// An image, or some of its subresources.
#[derive(Clone, Copy)]
pub struct Image {
    pub name: &'static str,
    pub handle: vk::Image,
    pub memory: vk::DeviceMemory,
    pub desc: ImageDesc,
    pub range: vk::ImageSubresourceRange,
}

impl Image {
    pub fn layer(self, layer: u32) -> Self {
        Self { range: self.range.base_array_layer(layer).layer_count(1), ..self }
    }

    pub fn mip(self, mip: u32) -> Self {
        Self { range: self.range.base_mip_level(mip).level_count(1), ..self }
    }

    pub fn aspect(self, aspect: vk::ImageAspectFlags) -> Self {
        Self { range: self.range.aspect_mask(aspect), ..self }
    }

    pub fn is_color(&self) -> bool {
        self.range.aspect_mask == vk::ImageAspectFlags::COLOR
    }

    /// The size of the range's first mip level.
    pub fn extent(&self) -> vk::Extent2D {
        let side = self.desc.side >> self.range.base_mip_level;
        vk::Extent2D { width: side, height: side }
    }

    /// The range's first mip level.
    pub fn subresource(&self) -> vk::ImageSubresourceLayers {
        vk::ImageSubresourceLayers {
            aspect_mask: self.range.aspect_mask,
            mip_level: self.range.base_mip_level,
            base_array_layer: self.range.base_array_layer,
            layer_count: self.range.layer_count,
        }
    }
}

impl Gpu {
    pub fn image(&self, name: &'static str, desc: ImageDesc) -> Image {
        self.back_image(self.unbound_image(name, desc), Place::Device)
    }

    pub fn unbound_image(&self, name: &'static str, desc: ImageDesc) -> Image {
        desc.describe(name, self.own(name, unsafe { self.create_image(&desc.create_info(), None) }))
    }

    pub fn back_image(&self, image: Image, place: Place) -> Image {
        let requirements = unsafe { self.get_image_memory_requirements(image.handle) };
        self.bind_image(image, self.allocate(image.name, requirements, place))
    }

    pub fn bind_image(&self, image: Image, memory: vk::DeviceMemory) -> Image {
        unsafe { self.bind_image_memory(image.handle, memory, 0) }.unwrap();
        Image { memory, ..image }
    }

    pub fn view(&self, image: Image) -> vk::ImageView {
        let view_type = match image.range.layer_count {
            1 => vk::ImageViewType::TYPE_2D,
            _ => vk::ImageViewType::TYPE_2D_ARRAY,
        };
        let info = vk::ImageViewCreateInfo::default()
            .image(image.handle)
            .view_type(view_type)
            .format(image.desc.format)
            .subresource_range(image.range);
        self.own(&format!("{} view", image.name), unsafe { self.create_image_view(&info, None) })
    }

    pub fn sampler(&self, name: &str) -> vk::Sampler {
        let info = vk::SamplerCreateInfo::default()
            .address_mode_u(vk::SamplerAddressMode::CLAMP_TO_EDGE)
            .address_mode_v(vk::SamplerAddressMode::CLAMP_TO_EDGE);
        self.own(name, unsafe { self.create_sampler(&info, None) })
    }
}
