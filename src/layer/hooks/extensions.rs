//! Hides the extensions that a capture cannot hold, and reads VK_EXT_layer_settings.

use crate::codec::encode::{c_array, links};
use crate::layer::arguments::Invocation;
use crate::layer::pen::Ordered;
use crate::layer::{NAME, route, session};
use crate::log::log;
use crate::schema::{Op, UNRECORDABLE_EXTENSIONS, vk};
use crate::settings::Assignment;
use ash::vk::{self as c, Handle};
use std::ffi::{CStr, c_char};
use std::sync::Once;

fn is_unrecordable(name: &CStr) -> bool {
    UNRECORDABLE_EXTENSIONS.iter().any(|known| known.as_bytes() == name.to_bytes())
}

pub unsafe extern "system" fn enumerate_device_extensions(
    physical: c::PhysicalDevice,
    layer: *const c_char,
    count: *mut u32,
    properties: *mut c::ExtensionProperties,
) -> c::Result {
    // SAFETY: the module's contract; our own list is as long as the count that goes with it.
    unsafe {
        if !layer.is_null() && CStr::from_ptr(layer).to_bytes() == NAME.as_bytes() {
            *count = 0;
            return c::Result::SUCCESS;
        }
        let Some(route) = route::find(route::key_of(physical.as_raw())) else {
            return c::Result::ERROR_INITIALIZATION_FAILED;
        };
        let mut offered = match route.device_extensions(physical, layer) {
            Ok(offered) => offered,
            Err(error) => return error,
        };
        if route.live_session().is_some_and(|session| session.stream.is_some()) {
            session::contain(|| hide(&mut offered));
        }
        #[cfg(target_os = "android")]
        for ours in crate::layer::android::device_extensions() {
            offered
                .retain(|other| other.extension_name_as_c_str() != ours.extension_name_as_c_str());
            offered.push(ours);
        }
        hand_out(&offered, count, properties)
    }
}

/// Answers one of Vulkan's enumerations, whose first call asks only for the count.
pub unsafe fn hand_out<T: Copy>(items: &[T], count: *mut u32, list: *mut T) -> c::Result {
    // SAFETY: the module's contract, by which the list has room for the count.
    unsafe {
        if list.is_null() {
            *count = items.len() as u32;
            return c::Result::SUCCESS;
        }
        *count = (*count).min(items.len() as u32);
        list.copy_from_nonoverlapping(items.as_ptr(), *count as usize);
        if (*count as usize) < items.len() { c::Result::INCOMPLETE } else { c::Result::SUCCESS }
    }
}

fn hide(offered: &mut Vec<c::ExtensionProperties>) {
    static SAID: Once = Once::new();
    let hidden =
        offered.extract_if(.., |it| it.extension_name_as_c_str().is_ok_and(is_unrecordable));
    let names: Vec<_> = hidden
        .map(|it| it.extension_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned())
        .collect();
    if !names.is_empty() {
        SAID.call_once(|| {
            log!(Info, "hiding extensions that a capture cannot hold: {}", names.join(", "))
        });
    }
}

/// Notes unrecordable extensions that were enabled all the same.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after_block(call: Invocation, ordered: &mut Ordered) {
    // SAFETY: the module's contract.
    unsafe {
        let enabled = match call.op() {
            Op::CreateInstance => {
                let info = call.get::<c::InstanceCreateInfo>(0);
                c_array(info.pp_enabled_extension_names, info.enabled_extension_count)
            }
            Op::CreateDevice => {
                let info = call.get::<c::DeviceCreateInfo>(1);
                c_array(info.pp_enabled_extension_names, info.enabled_extension_count)
            }
            _ => return,
        };
        for name in
            enabled.iter().map(|name| CStr::from_ptr(*name)).filter(|name| is_unrecordable(name))
        {
            ordered.note_unrecorded(format!("uses of {}", name.to_string_lossy()));
        }
    }
}

/// The settings that the application chained for this layer, whether or not it enabled the extension:
/// older loaders refuse to.
pub unsafe fn chained_settings(info: &c::InstanceCreateInfo) -> Vec<Assignment> {
    // SAFETY: the module's contract.
    unsafe {
        let text = |pointer| CStr::from_ptr(pointer).to_string_lossy().into_owned();
        let chained = links(info.p_next.cast())
            .filter(|link| link.0 == vk::STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT);
        let lists = chained.map(|link| &*link.1.cast::<c::LayerSettingsCreateInfoEXT>());
        let ours = lists
            .flat_map(|list| c_array(list.p_settings, list.setting_count))
            .filter(|it| text(it.p_layer_name) == NAME);
        let assignment = |setting: &c::LayerSettingEXT| {
            let (values, count) = (setting.p_values, setting.value_count);
            let values: Vec<String> = match setting.ty {
                c::LayerSettingTypeEXT::STRING => {
                    c_array(values.cast(), count).iter().map(|it| text(*it)).collect()
                }
                c::LayerSettingTypeEXT::BOOL32
                | c::LayerSettingTypeEXT::INT32
                | c::LayerSettingTypeEXT::UINT32 => {
                    c_array(values.cast(), count).iter().map(i32::to_string).collect()
                }
                _ => vec![format!("a {:?}", setting.ty)],
            };
            Assignment {
                origin: "VK_EXT_layer_settings".into(),
                key: text(setting.p_setting_name),
                value: values.join(","),
            }
        };
        ours.map(assignment).collect()
    }
}
