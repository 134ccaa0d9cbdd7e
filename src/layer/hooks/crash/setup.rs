//! Chooses how a device is watched, and enables what that needs.
//!
//! The `free` tier adds only a fault extension, which does nothing until the device is lost.

use super::faults::{Faults, Source};
use super::marks::{Marks, Storage};
use super::{Watch, Watched, bindings, watchdog};
use crate::codec::encode::{c_array, links};
use crate::crash::Marking;
use crate::crash::dump::{self, MarkMethod, Means};
use crate::layer::hooks::{chained_settings, metadata};
use crate::layer::route::{Kind, Route};
use crate::layer::{own, session};
use crate::log::log;
use crate::schema::vk;
use crate::settings::{CrashTier, Settings};
use ash::vk::{self as c, QueueFlags};
use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

/// The hang timeout of the tiers that have marks, when none is set.
const DEFAULT_TIMEOUT_SECONDS: u32 = 30;

pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: it is null or a string.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().into()
}

/// A list of extensions' names that grows.
struct Names(Vec<*const c_char>);

impl Names {
    fn has(&self, name: &CStr) -> bool {
        // SAFETY: each is a string that outlives the call that is being made.
        self.0.iter().any(|known| unsafe { CStr::from_ptr(*known) } == name)
    }

    fn add(&mut self, name: &'static CStr) {
        if !self.has(name) {
            self.0.push(name.as_ptr());
        }
    }
}

/// What a device's watch needs to know of its instance.
pub struct Instance {
    api_version: u32,
    has_properties2_extension: bool,
    has_debug_utils: bool,
    application: String,
    engine: String,
}

impl Instance {
    /// Also returns the extensions to enable.
    pub unsafe fn plan(info: &c::InstanceCreateInfo) -> (Self, Vec<*const c_char>) {
        // SAFETY: the module's contract.
        unsafe {
            let enabled = c_array(info.pp_enabled_extension_names, info.enabled_extension_count);
            let mut names = Names(enabled.to_vec());
            // The session, with its settings, starts only once the instance exists.
            let tier = session::contain(|| Settings::load(chained_settings(info)).0.crash_dump);
            if tier >= Some(CrashTier::Medium) && !cfg!(target_os = "android") {
                // Binding reports come through it. Every desktop loader has it.
                names.add(ash::ext::debug_utils::NAME);
            }
            let about = info.p_application_info.as_ref().copied().unwrap_or_default();
            let instance = Self {
                api_version: about.api_version,
                has_properties2_extension: names
                    .has(ash::khr::get_physical_device_properties2::NAME),
                has_debug_utils: names.has(ash::ext::debug_utils::NAME),
                application: text(about.p_application_name),
                engine: text(about.p_engine_name),
            };
            (instance, names.0)
        }
    }
}

/// Any of the feature structs that are enabled here: none has more than four members.
#[repr(C)]
struct Features {
    s_type: u32,
    next: *const c_void,
    members: [u32; 4],
}

/// A `vkCreateDevice` with our additions.
pub struct DeviceRequest<'a> {
    /// It points into the members below.
    pub info: c::DeviceCreateInfo<'a>,
    names: Names,
    #[allow(clippy::vec_box, reason = "each is pointed to")]
    features: Vec<Box<Features>>,
    offered: Vec<c::ExtensionProperties>,
    get_features: Option<c::PFN_vkGetPhysicalDeviceFeatures2>,
    physical: c::PhysicalDevice,
    about: dump::Device,
    fault_source: Option<Source>,
    storage: Storage,
    /// The queue families in use that can take marks.
    families: Vec<u32>,
    timeout: u32,
}

impl<'a> DeviceRequest<'a> {
    /// `None` if the device is not to be watched.
    pub unsafe fn new(
        route: &Route,
        physical: c::PhysicalDevice,
        info: &c::DeviceCreateInfo<'a>,
    ) -> Option<Self> {
        let session = route.live_session().filter(|session| session.journal.is_some())?;
        let Kind::Instance { crash: instance, .. } = &route.kind else { return None };
        // SAFETY: the module's contract, and each function has its own type.
        unsafe {
            let properties = metadata::properties(route, physical).0;
            let is_1_1 = instance.api_version.min(properties.api_version) >= c::API_VERSION_1_1;
            let suffix =
                if is_1_1 { Some("") } else { instance.has_properties2_extension.then_some("KHR") };
            let name = |function: &str| Some(format!("vkGetPhysicalDevice{function}{}", suffix?));
            let enabled = c_array(info.pp_enabled_extension_names, info.enabled_extension_count);
            let version = properties.api_version;
            let parts = [c::api_version_major, c::api_version_minor, c::api_version_patch];
            let mut request = Self {
                info: *info,
                names: Names(enabled.to_vec()),
                features: Vec::new(),
                offered: route.device_extensions(physical, std::ptr::null()).unwrap_or_default(),
                get_features: name("Features2").and_then(|name| route.function(&name)),
                physical,
                about: dump::Device {
                    name: text(properties.device_name.as_ptr()),
                    vendor_id: properties.vendor_id,
                    device_id: properties.device_id,
                    api_version: parts.map(|part| part(version).to_string()).join("."),
                    driver_version: properties.driver_version,
                    application: instance.application.clone(),
                    engine: instance.engine.clone(),
                    extensions: enabled.iter().map(|name| text(*name)).collect(),
                    ..Default::default()
                },
                fault_source: None,
                storage: Storage::default(),
                families: Vec::new(),
                timeout: 0,
            };
            let get = name("Properties2").and_then(|name| route.function(&name));
            request.describe_driver(get);
            request.choose_means(route, instance, &session.settings, is_1_1);
            request.info.enabled_extension_count = request.names.0.len() as u32;
            request.info.pp_enabled_extension_names = request.names.0.as_ptr();
            Some(request)
        }
    }

    pub fn adds_to(&self, original: &c::DeviceCreateInfo) -> bool {
        self.info.enabled_extension_count != original.enabled_extension_count
            || !self.features.is_empty()
    }

    fn is_offered(&self, name: &CStr) -> bool {
        self.offered.iter().any(|offered| offered.extension_name_as_c_str() == Ok(name))
    }

    unsafe fn describe_driver(&mut self, get: Option<c::PFN_vkGetPhysicalDeviceProperties2>) {
        let Some(get) = get.filter(|_| self.is_offered(ash::khr::driver_properties::NAME)) else {
            return;
        };
        let mut driver = c::PhysicalDeviceDriverProperties::default();
        // SAFETY: the device has the struct's extension, and fills in strings.
        self.about.driver = unsafe {
            get(self.physical, &mut c::PhysicalDeviceProperties2::default().push_next(&mut driver));
            format!("{} {}", text(driver.driver_name.as_ptr()), text(driver.driver_info.as_ptr()))
        };
    }

    /// Enables an extension that has no features, if it is offered.
    fn enable(&mut self, name: &'static CStr) -> bool {
        self.is_offered(name).then(|| self.names.add(name)).is_some()
    }

    /// Enables an extension with those of its first `count` features that the device has, and says
    /// whether the first is on. An application that chains the struct itself has its way.
    unsafe fn enable_features(&mut self, name: &'static CStr, s_type: u32, count: usize) -> bool {
        // SAFETY: the module's contract, and a `Features` is as large as the struct that it stands for.
        unsafe {
            if let Some((_, chained)) = links(self.info.p_next.cast()).find(|link| link.0 == s_type)
            {
                let first = chained.add(std::mem::offset_of!(Features, members)).cast::<u32>();
                return self.names.has(name) && *first != 0;
            }
            let Some(get) = self.get_features.filter(|_| self.is_offered(name)) else {
                return false;
            };
            let mut features =
                Box::new(Features { s_type, next: std::ptr::null(), members: [0; 4] });
            let p_next = (&raw mut *features).cast();
            get(self.physical, &mut c::PhysicalDeviceFeatures2 { p_next, ..Default::default() });
            if features.members[0] == 0 {
                return false;
            }
            features.members[count..].fill(0);
            features.next = self.info.p_next;
            self.info.p_next = (&raw const *features).cast();
            self.features.push(features);
        }
        self.enable(name)
    }

    unsafe fn choose_means(
        &mut self,
        route: &Route,
        instance: &Instance,
        settings: &Settings,
        is_1_1: bool,
    ) {
        let is_thorough = settings.crash_dump >= CrashTier::Medium;
        let default_timeout = if is_thorough { DEFAULT_TIMEOUT_SECONDS } else { 0 };
        self.timeout = settings.hang_timeout.unwrap_or(default_timeout);
        // The second feature, the vendor's binary, may cost the driver work at every submit.
        let fault_features = 1 + usize::from(is_thorough);
        let mut sources = [Source::Khr, Source::Ext];
        sources.sort_by_key(|source| !self.names.has(source.extension()));
        // SAFETY: the module's contract.
        unsafe {
            self.fault_source = sources.into_iter().find(|source| {
                self.enable_features(source.extension(), source.features(), fault_features)
            });
            self.about.means = Means {
                marks: is_thorough.then(|| self.choose_marks(route, settings, is_1_1)).flatten(),
                fault_reports: self.fault_source.is_some(),
                binding_reports: is_thorough
                    && instance.has_debug_utils
                    && self.enable_features(
                        ash::ext::device_address_binding_report::NAME,
                        vk::STRUCTURE_TYPE_PHYSICAL_DEVICE_ADDRESS_BINDING_REPORT_FEATURES_EXT,
                        1,
                    ),
                shader_abort: self.names.has(c"VK_KHR_shader_abort"),
                driver_code: settings.crash_dump == CrashTier::High
                    && self.enable_features(
                        ash::khr::pipeline_executable_properties::NAME,
                        vk::STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
                        1,
                    ),
                watchdog: self.timeout > 0,
            };
        }
    }

    unsafe fn choose_marks(
        &mut self,
        route: &Route,
        settings: &Settings,
        is_1_1: bool,
    ) -> Option<MarkMethod> {
        use ash::{amd, ext, khr, nv};
        // SAFETY: the module's contract; the list is as long as the count that goes with it.
        unsafe {
            let is_group = links(self.info.p_next.cast()).any(|(s_type, link)| {
                s_type == vk::STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO
                    && (*link.cast::<c::DeviceGroupDeviceCreateInfo>()).physical_device_count > 1
            });
            // Some performance queries must be the first and last command of their buffer.
            if is_group || self.names.has(khr::performance_query::NAME) {
                return None;
            }
            let get: c::PFN_vkGetPhysicalDeviceQueueFamilyProperties =
                route.function("vkGetPhysicalDeviceQueueFamilyProperties")?;
            let mut count = 0;
            get(self.physical, &mut count, std::ptr::null_mut());
            let mut families = vec![c::QueueFamilyProperties::default(); count as usize];
            get(self.physical, &mut count, families.as_mut_ptr());
            let transfer = if is_1_1 { QueueFlags::TRANSFER } else { QueueFlags::empty() };
            let able = QueueFlags::GRAPHICS | QueueFlags::COMPUTE | transfer;
            let used = c_array(self.info.p_queue_create_infos, self.info.queue_create_info_count);
            self.families = (0..count.min(u64::BITS))
                .filter(|family| families[*family as usize].queue_flags.intersects(able))
                .filter(|family| used.iter().any(|queues| queues.queue_family_index == *family))
                .collect();

            let method = if self.enable(amd::buffer_marker::NAME) {
                MarkMethod::BufferMarkers
            } else if settings.hang_timeout.is_none_or(|seconds| seconds == 0)
                && self.get_features.is_some()
                && !self.names.has(nv::device_diagnostic_checkpoints::NAME)
                && self.enable(nv::device_diagnostic_checkpoints::NAME)
            {
                // They cannot be read in a hang, and an application's own would mix with ours.
                return Some(MarkMethod::Checkpoints);
            } else {
                MarkMethod::Fills
            };
            // Trying is no way to find out: after a refused import, NVIDIA's driver fails the
            // application's own allocations.
            let is_software = metadata::properties(route, self.physical).0.device_type
                == c::PhysicalDeviceType::CPU;
            let marks = route.session.as_ref()?.journal.as_ref()?.marks_path(0);
            let outlives_process = marks
                .as_deref()
                .and_then(|path| path.parent())
                .is_some_and(|folder| is_software || crate::platform::can_pin_files_in(folder));
            self.storage = Storage {
                may_import: outlives_process
                    && is_1_1
                    && self.enable(ext::external_memory_host::NAME),
                device_coherent: self.enable_features(
                    amd::device_coherent_memory::NAME,
                    vk::STRUCTURE_TYPE_PHYSICAL_DEVICE_COHERENT_MEMORY_FEATURES_AMD,
                    1,
                ),
            };
            Some(method)
        }
    }

    /// Starts to watch the device that was made.
    pub unsafe fn watch(self, route: &Arc<Route>) -> Option<()> {
        let (session, mut about) = (route.live_session()?, self.about);
        let (journal, means) = (session.journal.as_ref()?, &mut about.means);
        // SAFETY: the device has the extensions that were chosen.
        let (functions, marks, messenger) = unsafe {
            let functions = own::device(route);
            let path = journal.marks_path(route.scope).filter(|_| self.storage.may_import);
            let marks = means.marks.and_then(|method| {
                Marks::new(route, &functions, method, &self.families, self.storage, path)
            });
            let messenger = means.binding_reports.then(|| bindings::Messenger::new(route));
            (functions, marks, messenger.flatten())
        };
        means.marks = means.marks.filter(|_| marks.is_some());
        means.binding_reports = messenger.is_some();
        let marking = means.marks.map(|method| Marking {
            each_action: session.settings.crash_dump == CrashTier::High,
            inside_passes: method != MarkMethod::Fills,
            families: self.families.iter().map(|family| 1 << family).sum(),
        });
        route.device()?.crash.get_or_init(|| Watch {
            functions,
            means: *means,
            marks,
            watchdog: Default::default(),
            faults: Faults::new(self.fault_source),
            messenger,
            executables: Default::default(),
            reports: Default::default(),
            is_lost: false.into(),
        });
        log!(Debug, "crash dumps have {:?}", about.means);
        journal.add_device(route.scope, about, marking);
        if self.timeout > 0 {
            let (kept, seconds) = (route.clone(), self.timeout);
            Watched::of(route)?.watch.watchdog.start(move || {
                session::contain(|| Watched::of(&kept).map(|it| watchdog::patrol(it, seconds)));
            });
        }
        Some(())
    }
}
