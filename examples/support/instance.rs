use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::Arc;

use ash::{ext, khr, vk};

use super::skip;

/// A Vulkan 1.3 instance with debug names and whichever surfaces the machine offers.
pub struct Instance {
    pub entry: ash::Entry,
    pub raw: ash::Instance,
    extensions: Vec<&'static CStr>,
}

impl Instance {
    pub fn new() -> Arc<Self> {
        let entry = unsafe { ash::Entry::load() }.unwrap_or_else(|_| skip("no Vulkan loader"));
        let offered = unsafe { entry.enumerate_instance_extension_properties(None) }.unwrap();
        let mut extensions = vec![
            ext::debug_utils::NAME,
            khr::surface::NAME,
            ext::headless_surface::NAME,
            khr::xlib_surface::NAME,
        ];
        extensions
            .retain(|&name| offered.iter().any(|it| it.extension_name_as_c_str() == Ok(name)));
        let names: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();
        let application = vk::ApplicationInfo::default()
            .application_name(c"vkwitness example")
            .api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default()
            .application_info(&application)
            .enabled_extension_names(&names);
        let raw = unsafe { entry.create_instance(&info, None) }
            .unwrap_or_else(|error| skip(&format!("vkCreateInstance: {error:?}")));
        Arc::new(Self { entry, raw, extensions })
    }

    /// The most capable Vulkan 1.3 device. `VK_DRIVER_FILES` narrows the choice.
    pub fn best_device(&self) -> vk::PhysicalDevice {
        let properties = |device| unsafe { self.raw.get_physical_device_properties(device) };
        unsafe { self.raw.enumerate_physical_devices() }
            .unwrap_or_default()
            .into_iter()
            .filter(|&device| properties(device).api_version >= vk::API_VERSION_1_3)
            .min_by_key(|&device| match properties(device).device_type {
                vk::PhysicalDeviceType::DISCRETE_GPU => 0,
                vk::PhysicalDeviceType::CPU => 2,
                _ => 1,
            })
            .unwrap_or_else(|| skip("no Vulkan 1.3 device"))
    }

    pub fn has_surfaces(&self) -> bool {
        self.extensions.contains(&khr::surface::NAME)
    }

    /// A headless surface where there is one, else a window, else nothing.
    pub fn surface(&self, side: u32) -> Option<vk::SurfaceKHR> {
        if self.extensions.contains(&ext::headless_surface::NAME) {
            let headless = ext::headless_surface::Instance::new(&self.entry, &self.raw);
            return unsafe { headless.create_headless_surface(&Default::default(), None) }.ok();
        }
        if !self.extensions.contains(&khr::xlib_surface::NAME) {
            return None;
        }
        let (display, window) = open_x11_window(side)?;
        let info = vk::XlibSurfaceCreateInfoKHR::default().dpy(display).window(window);
        let xlib = khr::xlib_surface::Instance::new(&self.entry, &self.raw);
        unsafe { xlib.create_xlib_surface(&info, None) }.ok()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        unsafe { self.raw.destroy_instance(None) };
    }
}

/// Opens a window that lasts as long as the process. Xlib is loaded late so that it stays optional.
fn open_x11_window(side: u32) -> Option<(*mut vk::Display, vk::Window)> {
    type Display = *mut c_void;
    type Open = unsafe extern "C" fn(*const c_char) -> Display;
    type Root = unsafe extern "C" fn(Display) -> c_ulong;
    #[rustfmt::skip]
    type Create = unsafe extern "C" fn(
        Display, c_ulong, c_int, c_int, c_uint, c_uint, c_uint, c_ulong, c_ulong,
    ) -> c_ulong;
    type Map = unsafe extern "C" fn(Display, c_ulong) -> c_int;

    unsafe fn function<F>(library: *mut c_void, name: &CStr) -> F {
        unsafe { std::mem::transmute_copy(&libc::dlsym(library, name.as_ptr())) }
    }

    unsafe {
        let x11 = libc::dlopen(c"libX11.so.6".as_ptr(), libc::RTLD_NOW);
        if x11.is_null() {
            return None;
        }
        let display = function::<Open>(x11, c"XOpenDisplay")(std::ptr::null());
        if display.is_null() {
            return None;
        }
        let root = function::<Root>(x11, c"XDefaultRootWindow")(display);
        let create = function::<Create>(x11, c"XCreateSimpleWindow");
        let window = create(display, root, 0, 0, side, side, 0, 0, 0);
        function::<Map>(x11, c"XMapWindow")(display, window);
        Some((display, window))
    }
}
