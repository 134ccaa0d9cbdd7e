//! Hears VK_EXT_device_address_binding_report, the only source of images' addresses.

use crate::codec::encode::{c_array, find_link};
use crate::crash::dump::Binding;
use crate::layer::route::Route;
use crate::layer::session::{Session, contain};
use crate::schema::vk;
use ash::vk::{
    self as c, DebugUtilsMessageSeverityFlagsEXT as Level, DebugUtilsMessageTypeFlagsEXT as Topic,
    Handle,
};
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Messenger(c::DebugUtilsMessengerEXT);

impl Messenger {
    /// It must be destroyed before the device's route, which keeps the session alive.
    pub unsafe fn new(device: &Route) -> Option<Self> {
        let info = c::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Level::INFO)
            .message_type(Topic::DEVICE_ADDRESS_BINDING)
            .pfn_user_callback(Some(hear))
            .user_data(Arc::as_ptr(device.session.as_ref()?).cast_mut().cast());
        let (instance, mut messenger) = (device.instance(), Default::default());
        // SAFETY: the instance has VK_EXT_debug_utils.
        unsafe {
            let create: c::PFN_vkCreateDebugUtilsMessengerEXT =
                instance.function("vkCreateDebugUtilsMessengerEXT")?;
            let handle = c::Instance::from_raw(instance.handle as u64);
            create(handle, &info, std::ptr::null(), &mut messenger).result().ok()?;
        }
        Some(Self(messenger))
    }

    pub unsafe fn destroy(&self, instance: &Route) {
        // SAFETY: it was made on this instance.
        unsafe {
            let name = "vkDestroyDebugUtilsMessengerEXT";
            if let Some(destroy) = instance.function::<c::PFN_vkDestroyDebugUtilsMessengerEXT>(name)
            {
                destroy(c::Instance::from_raw(instance.handle as u64), self.0, std::ptr::null());
            }
        }
    }
}

unsafe extern "system" fn hear(
    _: Level,
    _: Topic,
    data: *const c::DebugUtilsMessengerCallbackDataEXT,
    session: *mut c_void,
) -> c::Bool32 {
    // SAFETY: the driver passes a whole message, and the session that `Messenger::new` gave it.
    contain(|| unsafe {
        let (data, session) = (data.as_ref()?, &*session.cast::<Session>());
        let journal = session.journal.as_ref().filter(|_| session.is_in_own_process())?;
        let s_type = vk::STRUCTURE_TYPE_DEVICE_ADDRESS_BINDING_CALLBACK_DATA_EXT;
        let report = find_link::<c::DeviceAddressBindingCallbackDataEXT>(data.p_next, s_type)?;
        let object = c_array(data.p_objects, data.object_count).first()?;
        let binding = Binding {
            object_type: object.object_type.as_raw() as u32,
            handle: object.object_handle,
            address: report.base_address,
            size: report.size,
            is_bound: report.binding_type == c::DeviceAddressBindingTypeEXT::BIND,
            is_internal: report.flags.contains(c::DeviceAddressBindingFlagsEXT::INTERNAL_OBJECT),
            ..Binding::default()
        };
        journal.report_binding(session.frame.load(Relaxed), binding);
        Some(())
    });
    c::FALSE
}
