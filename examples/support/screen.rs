use std::cell::Cell;

use ash::{khr, vk};

use super::{Batch, COLOR_FORMAT, Cmd, Gpu, Image, ImageDesc, Use};

/// A square swapchain with one frame in flight, or a plain image where nothing can be presented.
pub struct Screen<'a> {
    gpu: &'a Gpu,
    swapchain: Option<Swapchain>,
    images: Vec<Image>,
    pub acquired: vk::Semaphore,
    /// One for each image: only acquiring that image again shows that its present stopped waiting.
    rendered: Vec<vk::Semaphore>,
    pub fence: vk::Fence,
    current: Cell<usize>,
    frames: Cell<u32>,
}

struct Swapchain {
    surfaces: khr::surface::Instance,
    surface: vk::SurfaceKHR,
    functions: khr::swapchain::Device,
    handle: vk::SwapchainKHR,
}

impl<'a> Screen<'a> {
    pub fn new(gpu: &'a Gpu, side: u32) -> Self {
        let usage = vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_DST;
        let desc = ImageDesc { side, usage, ..ImageDesc::COLOR };
        let swapchain = Swapchain::new(gpu, desc);
        let images = match &swapchain {
            Some(swapchain) => swapchain.images(gpu, desc),
            None => vec![gpu.image("back buffer", desc)],
        };
        Self {
            gpu,
            swapchain,
            acquired: gpu.semaphore("image acquired"),
            rendered: images.iter().map(|_| gpu.semaphore("frame rendered")).collect(),
            images,
            fence: gpu.fence("frame fence"),
            current: Cell::new(0),
            frames: Cell::new(0),
        }
    }

    pub fn is_off_screen(&self) -> bool {
        self.swapchain.is_none()
    }

    /// How many frames have been presented.
    pub fn frames(&self) -> u32 {
        self.frames.get()
    }

    /// The state in which a frame must leave its image.
    pub fn presentable(&self) -> Use {
        if self.is_off_screen() { Use::ANYTHING } else { Use::PRESENT }
    }

    pub fn acquire(&self) -> Image {
        if let Some(Swapchain { functions, handle, .. }) = &self.swapchain {
            let acquired = unsafe {
                functions.acquire_next_image(*handle, u64::MAX, self.acquired, vk::Fence::null())
            };
            self.current.set(acquired.unwrap().0 as usize);
        }
        self.images[self.current.get()]
    }

    /// The semaphore that the acquired image's present waits on.
    pub fn rendered(&self) -> vk::Semaphore {
        self.rendered[self.current.get()]
    }

    /// Submits the commands that draw the acquired image, and presents it.
    pub fn submit_and_present(&self, cmd: Cmd) {
        let mut batch = Batch::of(&[cmd]).fence(self.fence);
        if !self.is_off_screen() {
            batch = batch.wait(self.acquired, 0, Use::ANYTHING).signal(
                self.rendered(),
                0,
                Use::ANYTHING,
            );
        }
        self.gpu.submit_batch(batch);
        self.present(self.rendered());
    }

    pub fn present(&self, after: vk::Semaphore) {
        self.frames.set(self.frames.get() + 1);
        let Some(swapchain) = &self.swapchain else { return };
        let (waits, handles, indices) = ([after], [swapchain.handle], [self.current.get() as u32]);
        let info = vk::PresentInfoKHR::default()
            .wait_semaphores(&waits)
            .swapchains(&handles)
            .image_indices(&indices);
        unsafe { swapchain.functions.queue_present(*self.gpu.queue.lock().unwrap(), &info) }
            .unwrap();
    }

    pub fn wait_for_frame(&self) {
        self.gpu.wait_and_reset(self.fence);
    }

    /// A whole frame. `draw` receives the image in the state `usage`, and leaves it so.
    pub fn frame(&self, usage: Use, draw: impl FnOnce(Cmd, Image)) {
        let image = self.acquire();
        self.submit_and_present(self.gpu.record(|cmd| {
            cmd.transition(image, Use::ACQUIRED, usage);
            draw(cmd, image);
            cmd.transition(image, usage, self.presentable());
        }));
        self.wait_for_frame();
    }

    pub fn blank_frame(&self) {
        self.frame(Use::COPY_DST, |cmd, image| cmd.clear(image));
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        if let Some(swapchain) = self.swapchain.as_ref().filter(|_| !std::thread::panicking()) {
            self.gpu.wait_queue_idle();
            unsafe { swapchain.functions.destroy_swapchain(swapchain.handle, None) };
            unsafe { swapchain.surfaces.destroy_surface(swapchain.surface, None) };
        }
    }
}

impl Swapchain {
    fn new(gpu: &Gpu, desc: ImageDesc) -> Option<Self> {
        let surface = gpu.has_swapchains.then(|| gpu.instance.surface(desc.side))??;
        let surfaces = khr::surface::Instance::new(&gpu.instance.entry, &gpu.instance.raw);
        let functions = gpu.extension(khr::swapchain::Device::new);
        let create = || unsafe {
            surfaces
                .get_physical_device_surface_support(gpu.physical, gpu.family, surface)
                .ok()
                .filter(|&yes| yes)?;
            let formats =
                surfaces.get_physical_device_surface_formats(gpu.physical, surface).ok()?;
            let format = formats.iter().find(|it| it.format == COLOR_FORMAT)?;
            let capabilities =
                surfaces.get_physical_device_surface_capabilities(gpu.physical, surface).ok()?;
            let info = vk::SwapchainCreateInfoKHR::default()
                .surface(surface)
                .min_image_count(capabilities.min_image_count)
                .image_format(format.format)
                .image_color_space(format.color_space)
                .image_extent(vk::Extent2D { width: desc.side, height: desc.side })
                .image_array_layers(1)
                .image_usage(desc.usage)
                .pre_transform(capabilities.current_transform)
                .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
                .present_mode(vk::PresentModeKHR::FIFO);
            functions.create_swapchain(&info, None).ok()
        };
        let Some(handle) = create() else {
            unsafe { surfaces.destroy_surface(surface, None) };
            return None;
        };
        Some(Self { surfaces, surface, functions, handle })
    }

    fn images(&self, gpu: &Gpu, desc: ImageDesc) -> Vec<Image> {
        let handles = unsafe { self.functions.get_swapchain_images(self.handle) }.unwrap();
        let images: Vec<_> =
            handles.into_iter().map(|handle| desc.describe("back buffer", handle)).collect();
        images.iter().for_each(|image| gpu.name(image.handle, image.name));
        images
    }
}
