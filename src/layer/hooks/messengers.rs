//! Gives findings to the application's VK_EXT_debug_utils messengers, inside the call that proves
//! them, so that a breakpoint there shows the guilty stack.
//!
//! The callbacks are called directly: the loader's own path takes a lock that it may already hold.

use crate::finding::text::Escaped;
use crate::finding::{Finding, Severity};
use crate::layer::arguments::Invocation;
use crate::layer::route::{Kind, Route};
use crate::schema::Op;
use ash::vk::{
    self as c, DebugUtilsMessageSeverityFlagsEXT as Level, DebugUtilsMessageTypeFlagsEXT as Topic,
};
use parking_lot::Mutex;
use std::ffi::CString;

#[derive(Clone, Copy)]
struct Messenger {
    handle: u64,
    levels: Level,
    callback: c::PFN_vkDebugUtilsMessengerCallbackEXT,
    user_data: usize,
}

#[derive(Default)]
pub struct Messengers(Mutex<Vec<Messenger>>);

fn of(route: &Route) -> Option<&Mutex<Vec<Messenger>>> {
    let Kind::Instance { messengers, .. } = &route.instance().kind else { return None };
    Some(&messengers.0)
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after(call: Invocation) {
    if call.op() != Op::CreateDebugUtilsMessengerEXT {
        return;
    }
    // SAFETY: the module's contract.
    let (info, handle) =
        unsafe { (call.get::<c::DebugUtilsMessengerCreateInfoEXT>(1), *call.get(3)) };
    if let Some(messengers) =
        of(call.route).filter(|_| info.message_type.contains(Topic::VALIDATION))
    {
        let (levels, callback, user_data) =
            (info.message_severity, info.pfn_user_callback, info.p_user_data as usize);
        messengers.lock().push(Messenger { handle, levels, callback, user_data });
    }
}

pub fn remove(call: Invocation) {
    of(call.route).inspect(|messengers| {
        messengers.lock().retain(|messenger| messenger.handle != call.slots[1])
    });
}

pub fn send_to_messengers(route: &Route, finding: &Finding) {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::INFO,
    };
    // Escaping leaves no NUL behind.
    let c_string = |text: String| CString::new(Escaped(&text).to_string()).unwrap_or_default();
    let name = c_string(format!("vkwitness-{}", finding.rule));
    let message =
        c_string(format!("vkwitness: {}: {} Fix: {}", finding.rule, finding.message, finding.fix));
    let data =
        c::DebugUtilsMessengerCallbackDataEXT::default().message_id_name(&name).message(&message);
    let messengers = of(route).map(|messengers| messengers.lock().clone()).unwrap_or_default();
    for messenger in messengers.iter().filter(|messenger| messenger.levels.contains(level)) {
        // SAFETY: the application keeps its callback valid while the messenger exists.
        messenger.callback.map(|callback| unsafe {
            callback(level, Topic::VALIDATION, &data, messenger.user_data as _)
        });
    }
}
