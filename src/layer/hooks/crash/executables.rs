//! The driver's machine code for pipelines, through VK_KHR_pipeline_executable_properties.

use super::Watched;
use super::faults::fixed_text;
use crate::codec::Id;
use crate::codec::encode::{c_array, links};
use crate::crash::dump::Executable;
use crate::layer::arguments::Invocation;
use crate::schema::{HandleType, Op, vk};
use ash::vk::{self as c, Handle, PipelineCreateFlags as Flags};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::ffi::c_void;
use std::ptr::null_mut;

/// With these the flag would be ignored, or have to match another pipeline's.
const EXCLUDING_LINKS: [u32; 3] = [
    vk::STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO,
    vk::STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR,
    vk::STRUCTURE_TYPE_PIPELINE_BINARY_INFO_KHR,
];

/// The handles of the live pipelines for which the driver keeps its code.
#[derive(Default)]
pub struct Executables(Mutex<FxHashSet<u64>>);

/// Asks for the code, where that cannot make the creation fail, and says whether it did.
unsafe fn request(flags: &mut Flags, chain: *const c_void) -> bool {
    let may = !flags.intersects(Flags::LIBRARY_KHR | Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED)
        // SAFETY: the module's contract.
        && unsafe { links(chain.cast()) }.all(|link| !EXCLUDING_LINKS.contains(&link.0));
    if may {
        *flags |= Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
    }
    may
}

impl Executables {
    /// Takes the place of a call that creates compute or graphics pipelines.
    pub unsafe fn create(&self, call: Invocation, down: impl Fn(&[u64]) -> u64) -> u64 {
        // SAFETY: the module's contract.
        unsafe {
            match call.op() {
                Op::CreateComputePipelines => {
                    self.create_from(call, down, |info: &mut c::ComputePipelineCreateInfo| {
                        request(&mut info.flags, info.p_next)
                    })
                }
                _ => self.create_from(call, down, |info: &mut c::GraphicsPipelineCreateInfo| {
                    request(&mut info.flags, info.p_next)
                }),
            }
        }
    }

    unsafe fn create_from<Info: Copy>(
        &self,
        call: Invocation,
        down: impl Fn(&[u64]) -> u64,
        request: impl Fn(&mut Info) -> bool,
    ) -> u64 {
        // SAFETY: the module's contract.
        let mut infos = unsafe { call.array::<Info>(2) }.to_vec();
        let requested: Vec<bool> = infos.iter_mut().map(request).collect();
        let mut slots = call.slots.to_vec();
        slots[3] = infos.as_ptr() as usize as u64;
        let result = down(&slots);
        if result == 0 {
            // SAFETY: the driver has filled one handle for each info.
            let made = unsafe { c_array::<u64>(call.pointer(5), infos.len() as u32) };
            self.0.lock().extend(made.iter().zip(requested).filter(|it| it.1).map(|it| *it.0));
        }
        result
    }

    pub fn forget(&self, pipeline: u64) {
        self.0.lock().remove(&pipeline);
    }
}

/// The texts of the pipelines that `is_wanted` picks.
pub unsafe fn gather(device: Watched, is_wanted: impl Fn(Id) -> bool) -> Vec<Executable> {
    // The lock keeps the application from destroying them meanwhile.
    let live = device.watch.executables.0.lock();
    let with_ids = live.iter().map(|handle| (device.id(HandleType::PIPELINE, *handle), *handle));
    let wanted = with_ids.filter(|(id, _)| is_wanted(*id));
    // SAFETY: the device has the extension, and each pipeline was made with the flag.
    wanted.filter_map(|(id, handle)| unsafe { texts(device, id, handle) }).flatten().collect()
}

/// Both halves of Vulkan's idiom for lists.
fn list<T: Clone + Default>(get: impl Fn(*mut u32, *mut T) -> c::Result) -> Vec<T> {
    let mut count = 0;
    let count_found = get(&mut count, null_mut());
    let mut items = vec![T::default(); count as usize];
    let is_filled = count_found.as_raw() >= 0 && get(&mut count, items.as_mut_ptr()).as_raw() >= 0;
    items.truncate(if is_filled { count as usize } else { 0 });
    items
}

unsafe fn texts(device: Watched, id: Id, handle: u64) -> Option<Vec<Executable>> {
    let (route, pipeline, mut found) = (device.route, c::Pipeline::from_raw(handle), Vec::new());
    // SAFETY: the caller's promise; each list and buffer has the size that goes with it.
    unsafe {
        let get_executables: c::PFN_vkGetPipelineExecutablePropertiesKHR =
            route.function("vkGetPipelineExecutablePropertiesKHR")?;
        let get_forms: c::PFN_vkGetPipelineExecutableInternalRepresentationsKHR =
            route.function("vkGetPipelineExecutableInternalRepresentationsKHR")?;
        let info = c::PipelineInfoKHR::default().pipeline(pipeline);
        let executables =
            list(|count, items| get_executables(route.device_handle(), &info, count, items));
        for (index, executable) in (0..).zip(&executables) {
            let info =
                c::PipelineExecutableInfoKHR::default().pipeline(pipeline).executable_index(index);
            let get = |count, items| get_forms(route.device_handle(), &info, count, items);
            let mut forms = list(get);
            let mut buffers: Vec<_> = forms.iter().map(|form| vec![0; form.data_size]).collect();
            for (form, buffer) in forms.iter_mut().zip(&mut buffers) {
                form.p_data = buffer.as_mut_ptr().cast();
            }
            if forms.is_empty() || get(&mut (forms.len() as u32), forms.as_mut_ptr()).as_raw() < 0 {
                continue;
            }
            let texts = forms.iter().zip(&buffers).filter(|(form, _)| form.is_text != c::FALSE);
            found.extend(texts.map(|(form, buffer)| Executable {
                pipeline: id.0,
                name: fixed_text(&executable.name),
                representation: fixed_text(&form.name),
                text: fixed_text(buffer),
            }));
        }
    }
    Some(found)
}
