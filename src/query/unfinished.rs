//! Words a call that was inside the driver when its program ended.

use super::json::{Dialect, JsonWriter};
use crate::format::annotation::Annotation;
use crate::schema;

/// Of the arguments. The annotation has all of them.
const MAX_CHARACTERS: usize = 1000;

/// `None` for any other kind of annotation.
pub fn unfinished_call(annotation: &Annotation) -> Option<String> {
    let Annotation::Unfinished { thread, call, inputs } = annotation else { return None };
    let arguments = arguments(call, inputs).map(|json| format!(", with {json:.MAX_CHARACTERS$}"));
    let arguments = arguments.unwrap_or_default();
    Some(format!("thread {thread} was inside {call} when the program ended{arguments}"))
}

/// `None` if they were too long to be kept whole.
fn arguments(name: &str, inputs: &str) -> Option<String> {
    let mut writer = JsonWriter::new(Dialect::Readable);
    writer.arguments(schema::command_by_name(name)?, &hex::decode(inputs).ok()?).ok()?;
    String::from_utf8(writer.out).ok()
}
