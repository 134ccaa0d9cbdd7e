//! A program that turns the installed layer on and configures it, through VK_EXT_layer_settings.
//!
//! ```text
//! vkwitness install && cargo run --example layer_settings
//! ```

use ash::vk;
use std::ffi::CStr;

const LAYER: &CStr = c"VK_LAYER_VKWITNESS_capture";

fn setting<'a, T>(
    key: &'a CStr,
    ty: vk::LayerSettingTypeEXT,
    value: &'a T,
) -> vk::LayerSettingEXT<'a> {
    let named = vk::LayerSettingEXT::default().layer_name(LAYER).setting_name(key).ty(ty);
    vk::LayerSettingEXT { value_count: 1, p_values: std::ptr::from_ref(value).cast(), ..named }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (file, layers) = (c"chained.gfxr".as_ptr(), [LAYER.as_ptr()]);
    let settings = [
        setting(c"capture_file", vk::LayerSettingTypeEXT::STRING, &file),
        setting(c"capture_file_timestamp", vk::LayerSettingTypeEXT::BOOL32, &vk::FALSE),
    ];
    let mut chained = vk::LayerSettingsCreateInfoEXT::default().settings(&settings);
    // SAFETY: everything that the create info points to outlives the call.
    unsafe {
        let entry = ash::Entry::load()?;
        // Loaders before 1.3.272 cannot enable the extension. The layer reads the struct all the same.
        let offered = entry.enumerate_instance_extension_properties(Some(LAYER))?;
        let extensions: Vec<_> = offered.iter().map(|it| it.extension_name.as_ptr()).collect();
        let info = vk::InstanceCreateInfo::default()
            .enabled_layer_names(&layers)
            .enabled_extension_names(&extensions)
            .push_next(&mut chained);
        entry.create_instance(&info, None)?.destroy_instance(None);
        println!("extensions enabled: {}", extensions.len());
    }
    Ok(())
}
